/* GET and KEYS. */
#include "lookup.h"
#include "record.h"
#include "snapshot.h"

#define LISTING_BYTES MIB

static status_t finish_get(struct request *request, status_t status) {
    TRY(status);
    return lookup_reply(request);
}

status_t handle_get(struct request *request) {
    TRY(request_open_to_read(request));
    TRY(lookup_prepare(request));
    return lookup_start(request, finish_get);
}

struct listing {
    struct buffer text;
    struct buffer cursor;
    size_t count;
    struct slice keys[MAX_BATCH]; /* only the sizes, while `text` can still move */
};

static void listing_fini(void *state) {
    struct listing *listing = state;
    buffer_fini(&listing->text);
    buffer_fini(&listing->cursor);
}

static status_t walk_keys(struct snapshot *snapshot, void *context) {
    struct request *request = context;
    struct listing *listing = request->state;
    status_t status;
    struct stored stored;
    while ((status = snapshot_next(snapshot, request->message->cursor, &stored)) == ST_OK) {
        struct record record;
        if (stored.key.size == 0 &&
            record_open_head(stored.record, request->generation->variant->identity.seed, &record))
            stored.key = record.key;
        if (record_check_key(stored.key) != ST_OK)
            continue;
        buffer_append(&listing->text, stored.key.data, stored.key.size);
        listing->keys[listing->count++].size = stored.key.size;
        if (listing->count == MAX_BATCH || listing->text.size >= LISTING_BYTES) {
            buffer_append(&listing->cursor, stored.position.data, stored.position.size);
            break;
        }
    }
    return status == ST_MISS ? ST_OK : status;
}

static status_t list_keys(struct request *request) {
    return snapshot_run(request->generation->environment, walk_keys, request);
}

static status_t send_keys(struct request *request, status_t status) {
    struct listing *listing = request->state;
    TRY(status);
    TRY(buffer_status(&listing->text));
    TRY(buffer_status(&listing->cursor));
    for (size_t i = 0, at = 0; i < listing->count; at += listing->keys[i++].size)
        listing->keys[i].data = listing->text.data + at;
    return request_reply(request, &(struct message){.generation = request->generation->id,
                                                    .keys = {listing->keys, listing->count},
                                                    .cursor = buffer_slice(&listing->cursor)});
}

static status_t start_listing(struct request *request) {
    TRY(request_open_to_read(request));
    if (!request_state(request, sizeof(struct listing), listing_fini))
        return fail_memory();
    if (!request->generation->variant->on_disk)
        return send_keys(request, ST_OK);
    return request_offload(request, list_keys, send_keys);
}

status_t handle_keys(struct request *request) {
    return request_after_fills(request, start_listing);
}
