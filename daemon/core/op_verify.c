/* VERIFY: checks every byte of the next few records, and that a search finds each. */
#include "record.h"
#include "request.h"
#include "snapshot.h"

enum { MAX_BAD_KEYS = 128, PAGE_BYTES = 32 << 20 };

struct verification {
    uint64_t count;
    struct buffer text, cursor;
    size_t bad_count;
    struct slice bad[MAX_BAD_KEYS]; /* only the sizes, while `text` can still move */
};

static void verification_fini(void *state) {
    struct verification *verification = state;
    buffer_fini(&verification->text);
    buffer_fini(&verification->cursor);
}

static status_t check_record(struct request *request, struct snapshot *snapshot,
                             const struct stored *stored) {
    struct verification *verification = request->state;
    uint64_t seed = request->generation->variant->identity.seed;
    struct record record;
    bool named = record_open_head(stored->record, seed, &record);
    struct slice key = named ? record.key : stored->key;
    struct stored found;
    /* A record that cannot be reached by a key cannot be dropped by one either, so the whole file has to be
     * mended. */
    if (record_check_key(key) != ST_OK || snapshot_get(snapshot, key, &found) != ST_OK ||
        found.record.data != stored->record.data)
        return fail(ST_CORRUPT, "the index of its data file is damaged");
    snapshot_prefetch(stored);
    if (!record_open(stored->record, seed, &record) || record_size(&record) != stored->record.size) {
        buffer_append(&verification->text, key.data, key.size);
        verification->bad[verification->bad_count++].size = key.size;
    }
    verification->count++;
    return ST_OK;
}

static status_t check_page(struct snapshot *snapshot, void *context) {
    struct request *request = context;
    struct verification *verification = request->state;
    status_t status;
    size_t bytes = 0;
    for (struct stored stored;
         (status = snapshot_next(snapshot, request->message->cursor, &stored)) == ST_OK;) {
        TRY(check_record(request, snapshot, &stored));
        if ((bytes += stored.record.size) >= PAGE_BYTES || verification->bad_count == MAX_BAD_KEYS) {
            buffer_append(&verification->cursor, stored.position.data, stored.position.size);
            return ST_OK;
        }
    }
    if (status == ST_MISS && request->message->cursor.size == 0 &&
        verification->count != snapshot->totals.records)
        return fail(ST_CORRUPT, "its data file has lost track of records");
    return status == ST_MISS ? ST_OK : status;
}

static status_t verify(struct request *request) {
    return snapshot_run(request->generation->environment, check_page, request);
}

static status_t send_findings(struct request *request, status_t status) {
    struct verification *verification = request->state;
    TRY(status);
    TRY(buffer_status(&verification->text));
    TRY(buffer_status(&verification->cursor));
    for (size_t i = 0, at = 0; i < verification->bad_count; at += verification->bad[i++].size)
        verification->bad[i].data = verification->text.data + at;
    return request_reply(request, &(struct message){.generation = request->generation->id,
                                                    .count = verification->count,
                                                    .keys = {verification->bad, verification->bad_count},
                                                    .cursor = buffer_slice(&verification->cursor)});
}

static status_t start(struct request *request) {
    TRY(request_open_to_read(request));
    if (!request_state(request, sizeof(struct verification), verification_fini))
        return fail_memory();
    return request->generation->variant->on_disk ? request_offload(request, verify, send_findings)
                                                 : send_findings(request, ST_OK);
}

status_t handle_verify(struct request *request) {
    return request_after_fills(request, start);
}
