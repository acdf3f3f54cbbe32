/* DRAFT, SWAP, ANNOTATE, EVIDENCE and PIECE: replacing a variant's records as a whole, and saying how they
 * were made. */
#include <stdlib.h>

#include "access.h"
#include "canonical.h"
#include "catalog.h"
#include "log.h"
#include "text.h"
#include "variant_tasks.h"

enum { MAX_RESUME_SIZE = 256 };

static void reply_with(struct request *request, const struct generation *generation, status_t status) {
    if (status == ST_OK && !generation)
        status = fail(ST_NO_DATASET, "it was flushed during the rebuild");
    if (status == ST_OK)
        request_reply(request,
                      &(struct message){.generation = generation->id, .count = generation->totals.records});
    else
        request_fail(request, status);
}

static status_t claim_rebuild(struct request *request) {
    struct variant *variant = request->generation->variant;
    TRY(variant_check_change(variant, request->peer->uid));
    if (variant->rebuilder && variant->rebuilder != request->peer)
        return fail(ST_BUSY, "process %d is rebuilding it; wait for that to end",
                    (int)variant->rebuilder->pid);
    variant->rebuilder = request->peer;
    return ST_OK;
}

static void draft_ready(void *context, status_t status) {
    struct request *request = context;
    struct variant *variant = request->generation->variant;
    if (status != ST_OK) {
        struct failure failure;
        failure_save(&failure, status);
        variant_discard_draft(variant, NULL, NULL);
        failure_restore(&failure);
    }
    reply_with(request, variant->draft, status);
}

status_t handle_draft(struct request *request) {
    struct slice resume = request->message->resume;
    if (resume.size > MAX_RESUME_SIZE || (resume.size && memchr(resume.data, '\0', resume.size)))
        return fail(ST_BAD_ARGUMENT, "`resume` is a text of at most %d bytes", MAX_RESUME_SIZE);
    TRY(access_to_store(request));
    TRY(claim_rebuild(request));
    struct variant *variant = request->generation->variant;
    if (variant->draft && resume.size && slice_is(resume, variant->draft_resume)) {
        reply_with(request, variant->draft, ST_OK);
        return ST_OK;
    }
    status_t status = variant_begin_draft(variant, resume, draft_ready, request);
    if (status != ST_OK)
        variant->rebuilder = NULL;
    return status;
}

static status_t copy_canonical(struct slice json, char **copy) {
    SCOPED_BUFFER canonical = {0};
    TRY(canonical_rewrite(json, &canonical));
    return (*copy = slice_duplicate(buffer_slice(&canonical))) ? ST_OK : fail_memory();
}

static void finished(void *context, status_t status) {
    struct request *request = context;
    reply_with(request, request->generation, status);
}

status_t handle_swap(struct request *request) {
    if (!request->message->generation)
        return fail(ST_BAD_ARGUMENT, "SWAP needs the draft's generation");
    TRY(access_to_change(request));
    struct variant *variant = request->generation->variant;
    /* A client that lost the reply to its swap sends it again. */
    if (request->generation == variant->current)
        return request_reply(request, &(struct message){.generation = variant->current->id});
    TRY(claim_rebuild(request));
    if (request->message->discard)
        return variant_discard_draft(variant, finished, request);
    if (request->generation->damaged)
        return fail(ST_CORRUPT, "the new records were damaged on disk; rebuild it again");
    char *note = NULL;
    if (request->message->note.size)
        TRY(copy_canonical(request->message->note, &note));
    log_line(LOG_INFO, "uid %u replaces %s@%s", request->peer->uid, QUOTE_TEXT(variant->identity.name),
             variant->identity.fingerprint);
    return variant_swap(variant, note, request->peer->uid, request->message->if_empty,
                        (struct base){request->message->new_base, request->message->new_seen}, finished,
                        request);
}

status_t handle_annotate(struct request *request) {
    TRY(access_to_change(request));
    struct variant *variant = request->generation->variant;
    if (!variant_exists(variant) && !variant->evidence)
        return fail(ST_NO_DATASET, "nothing is stored in it");
    char *note;
    TRY(copy_canonical(request->message->note, &note));
    variant_set_note(variant, note, request->peer->uid);
    variant->is_hidden = false;
    return variant_save(variant, finished, request);
}

status_t handle_evidence(struct request *request) {
    struct slice json = request->message->evidence;
    if (!slice_starts_with(json, slice_of_text("{")) || json.size > MAX_CONFIG_SIZE)
        return fail(ST_BAD_ARGUMENT, "evidence is a JSON object of at most %s", SIZE_TEXT(MAX_CONFIG_SIZE));
    TRY(access_to_store(request));
    char *evidence;
    TRY(copy_canonical(json, &evidence));
    return variant_store_evidence(request->generation->variant, evidence, finished, request);
}

static status_t read_piece(struct request *request) {
    return variant_files_read_piece(request->core->options.directory, request->state, request->message->piece,
                                    &request->reply.attachment);
}

static status_t send_piece(struct request *request, status_t status) {
    TRY(status);
    return request_reply(request, &(struct message){0});
}

status_t handle_piece(struct request *request) {
    const struct message *message = request->message;
    if (message->attachment.size) {
        TRY(access_to_store(request));
        return variant_store_piece(request->generation->variant, message->attachment, request_end, request);
    }
    struct variant *variant;
    TRY(access_check_name(request));
    TRY(catalog_find(request->core, message->name, message->fingerprint, &variant));
    /* The variant may be flushed during the read, so the request keeps the name of its folder. */
    if (!request_state(request, sizeof variant->files.name, NULL))
        return fail_memory();
    memcpy(request->state, variant->files.name, sizeof variant->files.name);
    return request_offload(request, read_piece, send_piece);
}
