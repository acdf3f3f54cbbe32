/* PUT, DELETE, COMPRESS, OUTDATE and UNMARK, acknowledged once they are synced. */
#include "handlers.h"
#include "incoming.h"
#include "variant_copy.h"

struct write {
    struct change change;
    struct request *request;
    struct buffer edits;
};

static void write_fini(void *state) {
    buffer_fini(&((struct write *)state)->edits);
}

static void acknowledge(struct change *change, status_t status) {
    struct request *request = CONTAINER_OF(change, struct write, change)->request;
    LIST_REMOVE(change, among_writes);
    /* A swap came between this write's start and its commit, so it belongs in the new generation. */
    if (request->generation->retired && request->generation->variant->current &&
        !request->message->generation) {
        request_restart(request);
        return;
    }
    if (status == ST_BUSY && request->generation == request->generation->variant->draft)
        status =
            fail(ST_IO, "its unfinished rebuild is linked into another directory, as by `cp -al`, and so "
                        "cannot go on; run it again, which starts afresh");
    if ((status == ST_CORRUPT || status == ST_BUSY) && request->generation->variant->copying) {
        request_retry_after_copy(request, request->generation->variant);
        return;
    }
    if (status == ST_BUSY)
        status = fail(ST_FULL, "its data file is linked into another directory, as by `cp -al`, and could "
                               "not be copied; free some space, or remove that link");
    if (status != ST_OK) {
        request_fail(request, status);
        return;
    }
    if (request->message->recomputable)
        variant_count_computed(request->generation->variant, change->edits.count, request->message->micros);
    uint8_t outcomes[MAX_BATCH];
    size_t count = request->message->op != OP_PUT ? change->edits.count : 0;
    for (size_t i = 0; i < count; i++)
        outcomes[i] = change->edits.edits[i].had_record   ? OUTCOME_HIT
                      : change->edits.edits[i].was_spared ? OUTCOME_BUSY
                                                          : OUTCOME_MISS;
    request_reply(request, &(struct message){.generation = request->generation->id,
                                             .outcomes = slice_of(outcomes, count)});
}

static status_t queue_edits(struct request *request, status_t status) {
    TRY(status);
    struct write *write = request->state;
    write->request = request;
    write->change = (struct change){
        .generation = request->generation,
        .edits = {.edits = (struct edit *)write->edits.data,
                  .count = write->edits.size / sizeof(struct edit)},
        .bytes = frame_body_size(&request->frame),
        .done = acknowledge,
    };
    const struct message *message = request->message;
    struct variant *variant = request->generation->variant;
    struct edit_list *list = &write->change.edits;
    variant_prepare_marks(request->generation, message->has_remote, list);
    if (message->op == OP_UNMARK && !list->count && message->marks.size) {
        enum mark_kind kind = mark_kind(message->marks.data[0]);
        list->old_mark = kind ? mark_new(kind, core_new_id(request->core)) : 0;
        list->marks_all = message->all;
    }
    if (message->op == OP_PUT && !message->recomputable && !variant->precious)
        variant->precious = variant->must_save = true;
    uint64_t mark =
        message->recomputable && !message->has_remote
            ? 0
            : mark_new(message->recomputable ? MARK_RESULT : MARK_PUT, core_new_id(request->core));
    for (size_t i = 0; i < list->count; i++) {
        list->edits[i].mark = mark;
        if (list->edits[i].kind == EDIT_WRITE)
            lease_void_key(request->generation, list->edits[i].key);
    }
    LIST_INSERT_HEAD(&request->generation->direct_writes, &write->change, among_writes);
    if (list->count || message->op == OP_UNMARK)
        writer_submit(request->core->writer, &write->change);
    else
        acknowledge(&write->change, ST_OK);
    return ST_OK;
}

static status_t check_records(struct request *request) {
    return incoming_check(request, &((struct write *)request->state)->edits);
}

status_t handle_put(struct request *request) {
    TRY(access_to_store(request));
    if (!request_state(request, sizeof(struct write), write_fini))
        return fail_memory();
    return request_offload_unless(incoming_is_small(request), request, check_records, queue_edits);
}

/* `conditions` has a uint64 for each key, unless the kind needs none. */
static status_t edit_keys(struct request *request, enum edit_kind kind, struct slice conditions) {
    TRY(access_check_keys(request));
    const struct slices *keys = &request->message->keys;
    if (kind != EDIT_WRITE && keys->count && conditions.size != keys->count * sizeof(uint64_t))
        return fail(ST_BAD_ARGUMENT, "this request needs a checksum or a mark for each key");
    struct write *write = request_state(request, sizeof *write, write_fini);
    if (!write)
        return fail_memory();
    for (size_t i = 0; i < keys->count; i++) {
        uint64_t replaced =
            conditions.size ? load_le(conditions.data + i * sizeof replaced, sizeof replaced) : 0;
        buffer_append(&write->edits, &(struct edit){kind, keys->items[i], .replaced = replaced},
                      sizeof(struct edit));
    }
    return queue_edits(request, buffer_status(&write->edits));
}

status_t handle_delete(struct request *request) {
    TRY(access_to_change(request));
    return edit_keys(request, EDIT_WRITE, NO_SLICE);
}

status_t handle_outdate(struct request *request) {
    TRY(access_to_store(request));
    return edit_keys(request, EDIT_OUTDATE, request->message->replaces);
}

status_t handle_unmark(struct request *request) {
    TRY(access_to_store(request));
    return edit_keys(request, EDIT_UNMARK, request->message->marks);
}

static status_t check_replacements(struct request *request) {
    TRY(check_records(request));
    const struct buffer *edits = &((struct write *)request->state)->edits;
    struct slice checksums = request->message->replaces;
    size_t count = edits->size / sizeof(struct edit);
    if (checksums.size != count * sizeof(uint64_t))
        return fail(ST_BAD_ARGUMENT, "`replaces` needs a checksum for each record");
    for (size_t i = 0; i < count; i++) {
        struct edit *edit = (struct edit *)edits->data + i;
        edit->kind = EDIT_RECODE;
        edit->replaced = load_le(checksums.data + i * sizeof(uint64_t), sizeof(uint64_t));
    }
    return ST_OK;
}

/* It frees room, so max-size does not hold it back. Without records it has the file compacted, once. */
status_t handle_compress(struct request *request) {
    TRY(access_to_change(request));
    struct variant *variant = request->generation->variant;
    if (!request->message->attachment.size && !request->waits_until_ms && variant_room_to_gain(variant) &&
        variant_make_room(variant))
        return request_retry_after_copy(request, variant);
    if (!request_state(request, sizeof(struct write), write_fini))
        return fail_memory();
    return request_offload_unless(incoming_is_small(request), request, check_replacements, queue_edits);
}
