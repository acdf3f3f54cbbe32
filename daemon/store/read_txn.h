/* A consistent view of one environment, for one thread. End it soon: while it lasts, the file cannot reuse
 * its free pages. The bytes it gives are borrowed, and no checksum of theirs has been checked. */
#pragma once

#include "environment.h"

struct read_txn {
    struct environment *environment;
    struct MDB_txn *transaction;
    struct MDB_cursor *cursor;
    struct totals totals;
    bool backward;     /* set before a walk to go down from the last key */
    struct slice last; /* the walk's position */
    /* For reading ahead. */
    const uint8_t *page, *advised;
    size_t near_pages;
};

struct stored {
    struct slice record;
    struct slice position; /* from a walk: where a later one can resume */
    struct slice key;      /* from a walk: the key, unless it is so long that only the record holds it */
};

/* Calls `visit` with a read transaction. If it touches a damaged page it is cut off there, and the result is
 * ST_CORRUPT; so it may hold nothing that only it could release. */
MUST_CHECK status_t read_txn_run(struct environment *environment,
                                 status_t (*visit)(struct read_txn *txn, void *context), void *context);

/* ST_CORRUPT if `record` has been overwritten or deleted. The reads below include this check. */
MUST_CHECK status_t read_txn_check_current(const struct read_txn *txn, struct slice position,
                                           struct slice record);

/* These give ST_MISS, without a message, where there is no such record. */
MUST_CHECK status_t read_txn_get(struct read_txn *txn, struct slice key, struct stored *stored);
MUST_CHECK status_t read_txn_get_at(struct read_txn *txn, struct slice position, struct stored *stored);
/* Walks in key order. The first call starts behind `after`, or at the beginning if that is empty. */
MUST_CHECK status_t read_txn_next(struct read_txn *txn, struct slice after, struct stored *stored);

/* Calls `visit` with the key's record, and with the small ones that a write of the key may have moved: LMDB
 * rewrites a whole page, and may split it or merge it with the next. */
MUST_CHECK status_t read_txn_around(struct read_txn *txn, struct slice key,
                                    void (*visit)(void *context, struct read_txn *txn,
                                                  const struct stored *stored),
                                    void *context);

/* Starts reading a record that will be wanted whole. */
void read_txn_prefetch(const struct stored *stored);

/* Where the record lies in the data file. False if that cannot be found out. */
bool read_txn_offset(struct read_txn *txn, const struct stored *stored, uint64_t *offset);
