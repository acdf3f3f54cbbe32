#include "read_txn.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "guard.h"
#include "overwrites.h"
#include "record.h"

struct visit {
    struct read_txn txn;
    status_t (*function)(struct read_txn *txn, void *context);
    void *context;
};

static status_t begin_and_visit(void *context) {
    struct visit *visit = context;
    struct read_txn *txn = &visit->txn;
    const struct environment *environment = txn->environment;
    TRY(environment_result(environment, mdb_txn_begin(environment->lmdb, NULL, MDB_RDONLY, &txn->transaction),
                           "read"));
    TRY(environment_result(environment, environment_totals(environment, txn->transaction, &txn->totals),
                           "read"));
    return visit->function(txn, visit->context);
}

static status_t end_txn(void *context) {
    struct read_txn *txn = context;
    if (txn->cursor)
        mdb_cursor_close(txn->cursor);
    if (txn->transaction)
        mdb_txn_abort(txn->transaction);
    return ST_OK;
}

status_t read_txn_run(struct environment *environment, status_t (*visit)(struct read_txn *txn, void *context),
                      void *context) {
    TRY(environment_enter(environment));
    struct visit run = {{.environment = environment}, visit, context};
    status_t status = guard_run(begin_and_visit, &run);
    if (guard_run(end_txn, &run.txn) != ST_OK || status == ST_CORRUPT)
        environment->damaged = true;
    environment_leave(environment);
    return status;
}

static status_t read_result(const struct read_txn *txn, int result) {
    return result == MDB_NOTFOUND ? ST_MISS : environment_result(txn->environment, result, "read");
}

status_t read_txn_check_current(const struct read_txn *txn, struct slice position, struct slice record) {
    if (!txn->totals.changes)
        return ST_OK;
    return overwrites_check_record(txn->environment, txn->transaction, val_of(position), record);
}

status_t read_txn_get_at(struct read_txn *txn, struct slice position, struct stored *stored) {
    MDB_val key = val_of(position);
    MDB_val value;
    TRY(read_result(txn, mdb_get(txn->transaction, txn->environment->table, &key, &value)));
    *stored =
        (struct stored){slice_of_val(value), position, position.size <= PLAIN_KEY_SIZE ? position : NO_SLICE};
    return read_txn_check_current(txn, position, stored->record);
}

status_t read_txn_get(struct read_txn *txn, struct slice key, struct stored *stored) {
    uint8_t room[STORED_KEY_SIZE];
    status_t status = read_txn_get_at(txn, slice_of_val(stored_key(key, room)), stored);
    stored->position = stored->key = NO_SLICE;
    return status;
}

static int start_walk(struct read_txn *txn, struct slice after, MDB_val *position, MDB_val *value) {
    TRY_LMDB(mdb_cursor_open(txn->transaction, txn->environment->table, &txn->cursor));
    *position = (MDB_val){smaller(after.size, STORED_KEY_SIZE), (void *)after.data};
    int result = mdb_cursor_get(txn->cursor, position, value,
                                after.size      ? MDB_SET_RANGE
                                : txn->backward ? MDB_LAST
                                                : MDB_FIRST);
    if (result == MDB_NOTFOUND && after.size && txn->backward)
        return mdb_cursor_get(txn->cursor, position, value, MDB_LAST);
    if (result == MDB_SUCCESS && after.size && (txn->backward || slice_equal(slice_of_val(*position), after)))
        result = mdb_cursor_get(txn->cursor, position, value, txn->backward ? MDB_PREV : MDB_NEXT);
    return result;
}

/* Small records that were stored in order lie on neighbouring pages, each of which would wait for the disk.
 */
static void read_ahead(struct read_txn *txn, const uint8_t *at) {
    enum { NEAR = 64 << 10, AHEAD = 2 << 20, TELLING_PAGES = 8 };
    const uint8_t *page = at - (uintptr_t)at % (uintptr_t)getpagesize();
    if (page == txn->page)
        return;
    txn->near_pages = (uintptr_t)page - (uintptr_t)txn->page <= NEAR ? txn->near_pages + 1 : 0;
    txn->page = page;
    if (txn->near_pages >= TELLING_PAGES && (uintptr_t)page - (uintptr_t)txn->advised >= AHEAD / 2)
        madvise((void *)(txn->advised = page), AHEAD, MADV_WILLNEED);
}

status_t read_txn_next(struct read_txn *txn, struct slice after, struct stored *stored) {
    MDB_val position = {0};
    MDB_val value = {0};
    struct slice last = txn->cursor ? txn->last : after;
    TRY(read_result(
        txn, txn->cursor ? mdb_cursor_get(txn->cursor, &position, &value, txn->backward ? MDB_PREV : MDB_NEXT)
                         : start_walk(txn, after, &position, &value)));
    *stored = (struct stored){.record = slice_of_val(value), .position = slice_of_val(position)};
    /* This also ends a walk that a damaged page would send round in circles. */
    if (!position.mv_data || position.mv_size == 0 || position.mv_size > STORED_KEY_SIZE ||
        (last.size && slice_compare(last, stored->position) * (txn->backward ? -1 : 1) >= 0))
        return fail(ST_CORRUPT, "the keys in its data file are out of order");
    txn->last = stored->position;
    read_ahead(txn, stored->position.data);
    if (position.mv_size <= PLAIN_KEY_SIZE)
        stored->key = stored->position;
    return read_txn_check_current(txn, stored->position, stored->record);
}

static void restart_walk(struct read_txn *txn, bool backward) {
    if (txn->cursor)
        mdb_cursor_close(txn->cursor);
    txn->cursor = NULL;
    txn->backward = backward;
}

status_t read_txn_around(struct read_txn *txn, struct slice key,
                         void (*visit)(void *context, struct read_txn *txn, const struct stored *stored),
                         void *context) {
    enum { PAGES_EACH_WAY = 2 };
    uintptr_t page_size = (uintptr_t)getpagesize();
    struct stored stored;
    status_t status = read_txn_get(txn, key, &stored);
    if (status == ST_OK)
        visit(context, txn, &stored);
    uint8_t room[STORED_KEY_SIZE];
    struct slice position = slice_of_val(stored_key(key, room));
    for (int backward = 0; backward < 2 && (status == ST_OK || status == ST_MISS); backward++) {
        restart_walk(txn, backward);
        uintptr_t page = 0;
        for (size_t pages = 0; (status = read_txn_next(txn, position, &stored)) == ST_OK;) {
            pages += (uintptr_t)stored.position.data / page_size != page;
            page = (uintptr_t)stored.position.data / page_size;
            if (pages > PAGES_EACH_WAY)
                break;
            if ((uintptr_t)stored.record.data / page_size == page)
                visit(context, txn, &stored);
        }
    }
    return status == ST_MISS ? ST_OK : status;
}

void read_txn_prefetch(const struct stored *stored) {
    size_t page = (size_t)getpagesize();
    size_t lead = (uintptr_t)stored->record.data % page;
    struct record record;
    if (stored->record.size > page && record_locate(stored->record, &record) &&
        record_size(&record) == stored->record.size)
        madvise((void *)(stored->record.data - lead), lead + stored->record.size, MADV_WILLNEED);
}

/* LMDB does not tell where its map starts, so ask the kernel about an address inside it. */
static uintptr_t find_map_start(uintptr_t inside) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return 0;
    uintptr_t found = 0;
    char *line = NULL;
    size_t capacity = 0;
    while (!found && getline(&line, &capacity, maps) > 0) {
        /* start-end permissions offset ... */
        char *rest;
        uintptr_t start = strtoull(line, &rest, 16);
        uintptr_t end = strtoull(rest + 1, &rest, 16);
        if (start <= inside && inside < end)
            found = start - strtoull(rest + strlen(" r--s"), NULL, 16);
    }
    free(line);
    fclose(maps);
    return found;
}

bool read_txn_offset(struct read_txn *txn, const struct stored *stored, uint64_t *offset) {
    uintptr_t address = (uintptr_t)stored->record.data;
    uintptr_t start = txn->environment->map_start;
    if (!start)
        txn->environment->map_start = start = find_map_start(address);
    *offset = address - start;
    return start != 0;
}
