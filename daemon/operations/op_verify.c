/* VERIFY: checks every byte of the next few records, and that a search finds each. */
#include "coding.h"
#include "key_page.h"
#include "read_txn.h"
#include "record.h"

enum { MAX_BAD_KEYS = 128, PAGE_BYTES = 32 << 20 };

static status_t check_record(struct request *request, struct read_txn *txn, const struct stored *stored) {
    struct key_page *page = request->state;
    uint64_t seed = request->generation->variant->identity.seed;
    struct record record;
    bool named = record_open_head(stored->record, seed, &record);
    struct slice key = named ? record.key : stored->key;
    struct stored found;
    /* A record that cannot be reached by a key cannot be dropped by one either, so the whole file has to be
     * mended. */
    if (record_check_key(key) != ST_OK || read_txn_get(txn, key, &found) != ST_OK ||
        found.record.data != stored->record.data)
        return fail(ST_CORRUPT, "the index of its data file is damaged");
    read_txn_prefetch(stored);
    bool is_intact =
        record_open(stored->record, seed, &record) && record_size(&record) == stored->record.size;
    status_t status = is_intact ? ST_OK : ST_CORRUPT;
    if (is_intact && record.is_coded)
        status = coding_read(&record, NULL, record.start + record.head_size, NULL);
    if (status == ST_CORRUPT)
        key_page_add(page, key);
    else
        TRY(status);
    page->checked++;
    return ST_OK;
}

/* The start of a cursor, before the position. */
struct progress {
    uint64_t transaction; /* of the first page */
    uint64_t checked;
};

static status_t check_page(struct read_txn *txn, void *context) {
    struct request *request = context;
    struct key_page *page = request->state;
    page->names_corrupt = true;
    struct progress progress = {.transaction = txn->totals.transaction};
    struct slice after = request->message->cursor;
    if (after.size >= sizeof progress) {
        memcpy(&progress, after.data, sizeof progress);
        after = slice_after(after, sizeof progress);
    }
    status_t status;
    size_t bytes = 0;
    for (struct stored stored; (status = read_txn_next(txn, after, &stored)) == ST_OK;) {
        TRY(check_record(request, txn, &stored));
        progress.checked++;
        struct record record;
        bytes += stored.record.size +
                 (record_locate(stored.record, &record) && record.is_coded ? record.plain_size : 0);
        if (bytes >= PAGE_BYTES || page->count == MAX_BAD_KEYS) {
            buffer_append(&page->cursor, &progress, sizeof progress);
            buffer_append(&page->cursor, stored.position.data, stored.position.size);
            return ST_OK;
        }
    }
    if (status == ST_MISS && progress.transaction == txn->totals.transaction &&
        progress.checked != txn->totals.records)
        return fail(ST_CORRUPT, "its data file has lost track of records");
    return status == ST_MISS ? ST_OK : status;
}

status_t handle_verify(struct request *request) {
    return key_page_serve(request, check_page);
}
