/* PUT, DELETE, COMPRESS, OUTDATE and UNMARK are acknowledged once they are synced. FILL, which has the
 * results for a connection's leases, is acknowledged before. */

#include "access.h"
#include "clock.h"
#include "description.h"
#include "record.h"
#include "text.h"
#include "variant_copy.h"

static status_t check_record(const struct request *request, struct slice bytes, struct record *record) {
    if (!record_open(bytes, request->generation->variant->identity.seed, record))
        return fail(ST_CORRUPT,
                    "a record failed its checksum on the way to the daemon; nothing of its batch was stored");
    TRY(record_check_key(record->key));
    size_t size = record_value_size(record);
    size_t limit = request->core->options.max_value_size;
    if (size > limit)
        return fail(ST_BAD_VALUE, "key %s: the value has %zu bytes; the limit is %zu", QUOTE(record->key),
                    size, limit);
    struct description_extent extent;
    if (!description_valid(record->description, record->plain_size, &extent))
        return fail(ST_BAD_VALUE, "key %s: the record does not describe a value", QUOTE(record->key));
    return ST_OK;
}

/* Adds an edit for each record in the attachment, or fails if any is unfit. For any thread. */
static status_t check_records(struct request *request) {
    struct slice rest = request->message->attachment;
    for (size_t count = 0; rest.size; count++) {
        if (count == MAX_BATCH)
            return fail(ST_BAD_ARGUMENT, "a batch holds at most %d records", MAX_BATCH);
        struct record record;
        TRY(check_record(request, rest, &record));
        struct edit edit = {.key = record.key, .record = record_bytes(&record)};
        buffer_append(&request->edits, &edit, sizeof edit);
        rest = slice_after(rest, record_size(&record));
    }
    return buffer_status(&request->edits);
}

/* Whether checking is so quick that handing it to another thread would cost more. */
static bool is_quick_to_check(const struct request *request) {
    return request->message->attachment.size <= 256 * KIB;
}

static struct edit_list edits_of(const struct request *request) {
    return (struct edit_list){(struct edit *)request->edits.data,
                              .count = request->edits.size / sizeof(struct edit)};
}

static void acknowledge(struct change *change, status_t status) {
    struct request *request = request_of_change(change);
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
    request->change = (struct change){
        .generation = request->generation,
        .edits = edits_of(request),
        .bytes = frame_body_size(&request->frame),
        .done = acknowledge,
    };
    const struct message *message = request->message;
    struct variant *variant = request->generation->variant;
    struct edit_list *list = &request->change.edits;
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
    LIST_INSERT_HEAD(&request->generation->direct_writes, &request->change, among_writes);
    if (list->count || message->op == OP_UNMARK)
        writer_submit(request->core->writer, &request->change);
    else
        acknowledge(&request->change, ST_OK);
    return ST_OK;
}

status_t handle_put(struct request *request) {
    TRY(access_to_store(request));
    return request_offload_unless(is_quick_to_check(request), request, check_records, queue_edits);
}

/* `conditions` has a uint64 for each key, unless the kind needs none. */
static status_t edit_keys(struct request *request, enum edit_kind kind, struct slice conditions) {
    TRY(access_check_keys(request));
    const struct slices *keys = &request->message->keys;
    if (kind != EDIT_WRITE && keys->count && conditions.size != keys->count * sizeof(uint64_t))
        return fail(ST_BAD_ARGUMENT, "this request needs a checksum or a mark for each key");
    for (size_t i = 0; i < keys->count; i++) {
        uint64_t replaced =
            conditions.size ? load_le(conditions.data + i * sizeof replaced, sizeof replaced) : 0;
        buffer_append(&request->edits, &(struct edit){kind, keys->items[i], .replaced = replaced},
                      sizeof(struct edit));
    }
    return queue_edits(request, buffer_status(&request->edits));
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
    struct slice checksums = request->message->replaces;
    size_t count = edits_of(request).count;
    if (checksums.size != count * sizeof(uint64_t))
        return fail(ST_BAD_ARGUMENT, "`replaces` needs a checksum for each record");
    for (size_t i = 0; i < count; i++) {
        struct edit *edit = edits_of(request).edits + i;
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
    return request_offload_unless(is_quick_to_check(request), request, check_replacements, queue_edits);
}

/* The client is not there to hear how this commit goes, so it hears how the last one went. */
static status_t acknowledge_fill(struct request *request) {
    TRY(failure_restore(&request->generation->last_fill));
    return request_reply(request, &(struct message){0});
}

static status_t fill_leases(struct request *request, status_t status) {
    TRY(status);
    struct generation *generation = request->generation;
    size_t count = edits_of(request).count;
    for (size_t i = 0; i < count; i++) {
        const struct edit *edit = edits_of(request).edits + i;
        struct record record = {0};
        record_locate(edit->record, &record);
        struct lease_subject subject = {generation,
                                        identity_hash_key(&generation->variant->identity, edit->key),
                                        edit->key, record.source};
        status = lease_fill(&subject, &request->client->holder, edit->record, request->message->has_remote);
        if (status != ST_MISS)
            TRY(status);
    }
    request->client->holder.progress_ms = clock_ms();
    variant_count_computed(generation->variant, count, request->message->micros);
    return request->core->unsynced_bytes > MAX_UNSYNCED_BYTES
               ? request_after_writes(request, acknowledge_fill)
               : acknowledge_fill(request);
}

status_t handle_fill(struct request *request) {
    if (request->message->release) {
        lease_void_holder(&request->client->holder);
        return request_reply(request, &(struct message){0});
    }
    TRY(access_to_store(request));
    return request_offload_unless(is_quick_to_check(request), request, check_records, fill_leases);
}
