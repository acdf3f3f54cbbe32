/* GET and KEYS. */
#include "access.h"
#include "key_page.h"
#include "lookup.h"
#include "read_txn.h"

static status_t finish_get(struct request *request, status_t status) {
    TRY(status);
    return lookup_reply(request);
}

status_t handle_get(struct request *request) {
    TRY(access_to_read(request));
    TRY(lookup_prepare(request));
    return lookup_start(request, finish_get);
}

static status_t walk_keys(struct read_txn *txn, void *context) {
    struct request *request = context;
    struct key_page *page = request->state;
    status_t status;
    struct stored stored;
    while ((status = read_txn_next(txn, request->message->cursor, &stored)) == ST_OK) {
        struct slice key = key_page_key_of(request, &stored);
        if (key.size)
            key_page_add(page, key);
        if (key_page_ends_at(page, stored.position))
            break;
    }
    return status == ST_MISS ? ST_OK : status;
}

status_t handle_keys(struct request *request) {
    return key_page_serve(request, walk_keys);
}
