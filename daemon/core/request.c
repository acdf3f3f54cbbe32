#include "request.h"

#include <stdlib.h>

#include "catalog.h"
#include "clock.h"
#include "log.h"
#include "record.h"
#include "space.h"
#include "text.h"
#include "variant_copy.h"

/* Unwinds a handler whose request will be run again later. */
enum { DEFERRED = -1 };

static void drop_state(struct request *request) {
    if (request->state && request->free_state)
        request->free_state(request->state);
    free(request->state);
    request->state = NULL;
    if (request->generation)
        catalog_release(request->generation);
    request->generation = NULL;
}

status_t request_reply(struct request *request, const struct message *reply) {
    struct message message = *reply;
    message.id = request->message->id;
    message.attachment = buffer_slice(&request->reply.attachment);
    message.notice = buffer_slice(&request->notice);
    if (frame_encode(&request->reply.frame, &message) != ST_OK)
        buffer_fini(&request->reply.frame);
    request->peer->send(request->peer, &request->reply);
    request->reply = (struct reply){0};
    request->waits_until_ms = 0;
    buffer_fini(&request->notice);
    drop_state(request);
    frame_fini(&request->frame);
    return ST_OK;
}

status_t request_fail(struct request *request, status_t status) {
    buffer_fini(&request->reply.attachment);
    request->reply.hang_up |= status == ST_PROTOCOL;
    /* A long message may have been cut inside a character. */
    struct slice text = slice_of_text(failure_text());
    while (!utf8_valid(text))
        text.size--;
    return request_reply(request, &(struct message){.status = (uint64_t)status, .error = text});
}

void *request_state(struct request *request, size_t size, void (*fini)(void *state)) {
    request->free_state = fini;
    return request->state = calloc(1, larger(size, 1));
}

static status_t dispatch(struct request *request) {
    switch (request->message->op) {
#define X(constant, code, handler) \
    case OP_##constant: \
        return handle_##handler(request);
        OPERATIONS(X)
#undef X
    default:
        return fail(ST_UNSUPPORTED,
                    "this daemon, version " PHONOCACHE_VERSION ", has no operation %ju; upgrade it",
                    (uintmax_t)request->message->op);
    }
}

static void conclude(struct request *request, status_t status) {
    if (status != ST_OK && status != DEFERRED)
        request_fail(request, status);
}

static bool changes_records(const struct request *request) {
    uint64_t op = request->message->op;
    return op != OP_GET && op != OP_KEYS && op != OP_OPEN && op != OP_VERIFY && op != OP_ACQUIRE &&
           op != OP_SNAPSHOT;
}

static bool must_wait_for_copy(const struct request *request, const struct generation *generation) {
    return generation->variant->copying && (generation->damaged || changes_records(request));
}

status_t request_retry_after_copy(struct request *request, struct variant *variant) {
    enum { LOOK_AGAIN_MS = 1000 };
    if (!variant->current || !variant->current->damaged)
        variant->copy_unwanted = true;
    request->waiter =
        (struct waiter){.key_hash = variant->identity.seed, .deadline_ms = clock_ms() + LOOK_AGAIN_MS};
    waiters_add(request->core, &request->waiter);
    return ST_OK;
}

bool request_has_open(const struct request *request, uint64_t seed) {
    for (size_t at = 0; at < request->opened.size; at += sizeof seed)
        if (load_le(request->opened.data + at, sizeof seed) == seed)
            return true;
    return false;
}

void request_note_open(struct request *request, const struct variant *variant) {
    uint64_t seed = variant->identity.seed;
    if (request->core->options.max_size && request->opened.size < MAX_DATASETS * sizeof seed &&
        !request_has_open(request, seed))
        buffer_append(&request->opened, &seed, sizeof seed);
}

void request_restart(struct request *request) {
    drop_state(request);
    buffer_fini(&request->reply.attachment);
    conclude(request, dispatch(request));
}

static void run_work(struct job *job) {
    struct request *request = CONTAINER_OF(job, struct request, job);
    failure_save(&request->result, request->work(request));
}

static void finish_work(struct job *job) {
    struct request *request = CONTAINER_OF(job, struct request, job);
    struct generation *generation = request->generation;
    /* For a write, CORRUPT is about what the client sent. */
    if (generation && !changes_records(request) && failure_restore(&request->result) == ST_CORRUPT)
        variant_salvage(generation);
    if (generation && (generation->retired || must_wait_for_copy(request, generation)))
        request_restart(request);
    else
        conclude(request, request->then(request, failure_restore(&request->result)));
    waiters_resume(request->core);
}

status_t request_offload(struct request *request, status_t (*work)(struct request *request),
                         status_t (*then)(struct request *request, status_t status)) {
    request->work = work;
    request->then = then;
    request->job = (struct job){.run = run_work, .done = finish_work};
    core_submit(request->core, LANE_READ, &request->job);
    return ST_OK;
}

status_t request_offload_unless(bool quick, struct request *request,
                                status_t (*work)(struct request *request),
                                status_t (*then)(struct request *request, status_t status)) {
    return quick ? then(request, work(request)) : request_offload(request, work, then);
}

static void pass_barrier(struct change *change, status_t status) {
    (void)status;
    struct request *request = CONTAINER_OF(change, struct request, barrier);
    conclude(request, request->after_writes(request));
}

status_t request_after_writes(struct request *request, status_t (*then)(struct request *request)) {
    request->after_writes = then;
    request->barrier = (struct change){.done = pass_barrier};
    writer_submit(request->core->writer, &request->barrier);
    return ST_OK;
}

status_t request_check_name(const struct request *request) {
    struct slice name = request->message->name;
    if (slice_starts_with(name, slice_of_text(FILE_DIGESTS_NAME)) &&
        !slice_is(name, PATH(FILE_DIGESTS_NAME "%u", request->peer->uid)))
        return fail(ST_DENIED, "names that start with " FILE_DIGESTS_NAME " are reserved");
    return ST_OK;
}

static status_t create_variant(struct request *request, struct variant **variant) {
    TRY(catalog_create(request->core, request->message, request->peer->uid, variant));
    request->notice.size = 0;
    catalog_describe_newcomer(*variant, &request->notice);
    if (request->notice.size)
        log_line(LOG_INFO, "%s", buffer_text(&request->notice));
    return ST_OK;
}

/* A request that names a generation means the draft, which may have become the current one since. */
static status_t hold(struct request *request, struct variant *variant) {
    uint64_t wanted = request->message->generation;
    struct generation *generation =
        variant->draft && variant->draft->id == wanted ? variant->draft : variant->current;
    if (wanted && generation->id != wanted)
        return fail(ST_NO_DATASET, "its rebuild has been given up, replaced or flushed; start another");
    if (must_wait_for_copy(request, generation)) {
        request_retry_after_copy(request, variant);
        return DEFERRED;
    }
    variant_touch(variant);
    request_note_open(request, variant);
    space_limit_open(request->core, generation);
    request->generation = generation_retain(generation);
    return ST_OK;
}

status_t request_open_to_read(struct request *request) {
    struct variant *variant;
    TRY(request_check_name(request));
    TRY(catalog_find(request->core, request->message->name, request->message->fingerprint, &variant));
    return hold(request, variant);
}

status_t request_open_to_store(struct request *request) {
    const struct message *message = request->message;
    struct variant *variant;
    TRY(request_check_name(request));
    status_t status = catalog_find(request->core, message->name, message->fingerprint, &variant);
    if (status == ST_NO_DATASET && message->config.size && !message->generation)
        status = create_variant(request, &variant);
    TRY(status);
    if (!variant_may_store(variant, request->peer->uid))
        return fail(ST_DENIED,
                    "it belongs to uid %u, who did not create it with shared=True; use a name of your own",
                    variant->owner);
    TRY(hold(request, variant));
    size_t bytes = request->message->attachment.size;
    return bytes ? space_admit(variant, bytes) : ST_OK;
}

status_t request_open_to_change(struct request *request) {
    TRY(request_open_to_read(request));
    return variant_check_change(request->generation->variant, request->peer->uid);
}

status_t request_check_keys(const struct request *request) {
    const struct message *message = request->message;
    if (message->sources.count && message->sources.count != message->keys.count)
        return fail(ST_BAD_ARGUMENT, "%zu keys but %zu sources", message->keys.count, message->sources.count);
    for (size_t i = 0; i < message->keys.count; i++) {
        TRY(record_check_key(message->keys.items[i]));
        size_t source_size = message_source(message, i).size;
        if (source_size != 0 && source_size != DIGEST_SIZE)
            return fail(ST_BAD_ARGUMENT, "a source has %d bytes, or none", DIGEST_SIZE);
    }
    return ST_OK;
}
