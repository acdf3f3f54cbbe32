/* Which records a remote has yet to get. The marks lie in LMDB's main database, and change in the transaction
 * of their records.
 *
 * An environment keeps none until a client with a remote writes to it. Until then all its records count
 * alike, as its variant says. */
#pragma once

#include "read_txn.h"

/* Gives `mark`, which may be 0, to each record that has none. This and the next two give an LMDB result. */
int marks_begin(const struct environment *environment, struct MDB_txn *transaction, uint64_t mark,
                struct mark_counts *counts);

/* `position` is the key as LMDB has it. A mark of 0 is none. */
int marks_get(struct MDB_txn *transaction, const struct mark_counts *counts, struct slice position,
              uint64_t *mark);
int marks_set(struct MDB_txn *transaction, struct mark_counts *counts, struct slice position, uint64_t mark);

MUST_CHECK status_t marks_of_key(struct read_txn *txn, struct slice key, uint64_t *mark);

struct marked {
    struct slice position;
    uint64_t mark;
};

/* The first mark of this kind behind the position `after`, which may be empty. ST_MISS if there is none. */
MUST_CHECK status_t marks_next(struct read_txn *txn, enum mark_kind kind, struct slice after,
                               struct marked *marked);
/* For read_txn_run(). ST_MISS if none are kept, and ST_CORRUPT unless each is there and intact. */
MUST_CHECK status_t marks_check(struct read_txn *txn, void *unused);
