#include "key_page.h"

#include "access.h"
#include "record.h"

struct slice key_page_key_of(const struct request *request, const struct stored *stored) {
    struct record record = {.key = stored->key};
    bool is_known = stored->key.size ||
                    record_open_head(stored->record, request->generation->variant->identity.seed, &record);
    return is_known && record_check_key(record.key) == ST_OK ? record.key : NO_SLICE;
}

bool key_page_ends_at(struct key_page *page, struct slice position) {
    bool is_full = page->count == MAX_BATCH || page->text.size >= MIB;
    if (is_full)
        buffer_append(&page->cursor, position.data, position.size);
    return is_full;
}

static void page_fini(void *state) {
    struct key_page *page = state;
    buffer_fini(&page->text);
    buffer_fini(&page->marks);
    buffer_fini(&page->cursor);
}

static status_t send_page(struct request *request, status_t status) {
    struct key_page *page = request->state;
    TRY(status);
    TRY(buffer_status(&page->text));
    TRY(buffer_status(&page->marks));
    TRY(buffer_status(&page->cursor));
    request->generation->variant->counters.corrupt += page->names_corrupt ? page->count : 0;
    for (size_t i = 0, at = 0; i < page->count; at += page->keys[i++].size)
        page->keys[i].data = page->text.data + at;
    return request_reply(request, &(struct message){.generation = request->generation->id,
                                                    .count = page->checked,
                                                    .keys = {page->keys, page->count},
                                                    .marks = buffer_slice(&page->marks),
                                                    .cursor = buffer_slice(&page->cursor)});
}

static status_t walk_page(struct request *request) {
    const struct key_page *page = request->state;
    return read_txn_run(request->generation->environment, page->walk, request);
}

static status_t start(struct request *request) {
    TRY(access_to_read(request));
    if (!request->generation->variant->on_disk)
        return send_page(request, ST_OK);
    return request_offload(request, walk_page, send_page);
}

status_t key_page_serve(struct request *request, key_page_walk *walk) {
    struct key_page *page = request_state(request, sizeof *page, page_fini);
    if (!page)
        return fail_memory();
    page->walk = walk;
    return request_after_fills(request, start);
}
