/* MARKS and REBASE: which records a remote lacks, and which of its versions they lie on. */
#include "access.h"
#include "key_page.h"
#include "log.h"
#include "marks.h"
#include "record.h"
#include "text.h"
#include "variant_tasks.h"

static status_t add_marked(struct request *request, struct read_txn *txn, struct slice key) {
    struct key_page *page = request->state;
    uint64_t mark = request->generation->variant->precious ? MARK_PUT : MARK_NONE;
    TRY(txn->totals.marks.are_kept ? marks_of_key(txn, key, &mark) : ST_OK);
    key_page_add(page, key);
    buffer_append(&page->marks, &mark, sizeof mark);
    return ST_OK;
}

static status_t walk_given(struct read_txn *txn, void *context) {
    struct request *request = context;
    for (size_t i = 0; i < request->message->keys.count; i++) {
        struct slice key = request->message->keys.items[i];
        uint64_t mark = 0;
        status_t status = read_txn_get(txn, key, &(struct stored){0});
        TRY(status == ST_MISS ? marks_of_key(txn, key, &mark) : status);
        TRY(status == ST_OK || mark ? add_marked(request, txn, key) : ST_OK);
    }
    return ST_OK;
}

static status_t next_result(struct read_txn *txn, struct slice after, struct stored *stored) {
    status_t status = ST_MISS;
    for (struct marked marked = {after, 0}; status == ST_MISS;) {
        TRY(marks_next(txn, MARK_RESULT, marked.position, &marked));
        status = read_txn_get_at(txn, marked.position, stored);
    }
    return status;
}

static status_t walk_marks(struct read_txn *txn, void *context) {
    struct request *request = context;
    struct key_page *page = request->state;
    struct stored stored = {.position = request->message->cursor};
    status_t status;
    while ((status = (request->message->all ? read_txn_next : next_result)(txn, stored.position, &stored)) ==
           ST_OK) {
        struct slice key = key_page_key_of(request, &stored);
        TRY(key.size ? add_marked(request, txn, key) : ST_OK);
        if (key_page_ends_at(page, stored.position))
            break;
    }
    return status == ST_MISS ? ST_OK : status;
}

status_t handle_marks(struct request *request) {
    TRY(access_check_keys(request));
    return key_page_serve(request, request->message->keys.count ? walk_given : walk_marks);
}

status_t handle_rebase(struct request *request) {
    const struct message *message = request->message;
    TRY(access_to_store(request));
    struct variant *variant = request->generation->variant;
    if (message->discard)
        log_line(LOG_INFO, "uid %u moves %s@%s on to another version of its remote", request->peer->uid,
                 QUOTE_TEXT(variant->identity.name), variant->identity.fingerprint);
    return variant_rebase(variant,
                          (struct rebase){{message->base, message->seen},
                                          {message->new_base, message->new_seen},
                                          message->discard,
                                          message->forget},
                          request_end, request);
}
