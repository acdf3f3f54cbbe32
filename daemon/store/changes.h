/* A second table with the current checksum of every key that was ever overwritten or deleted.
 *
 * Freed pages keep old records with their checksums intact, and one flipped bit in a page number can lead the
 * index back to them. Such a record is told by this table, which shares no page with the records. A key that
 * was written once has no older record, so in most caches the table is empty and costs nothing. */
#pragma once

#include "environment_private.h"

/* Notes that the key now has `record`, or none if that is empty. Gives an LMDB result, as does the next. */
int changes_note(const struct environment *environment, MDB_txn *transaction, MDB_val key,
                 struct slice record);
/* For a key that had no record until now. It needs a note only if it was deleted before. */
int changes_note_new(const struct environment *environment, MDB_txn *transaction, MDB_val key,
                     struct slice record);

struct read_txn;

/* ST_CORRUPT if `record` is not the key's current one. */
MUST_CHECK status_t changes_vouch(const struct read_txn *txn, MDB_val key, struct slice record);
/* For read_txn_run(). ST_CORRUPT unless every note is there and intact. */
MUST_CHECK status_t changes_check(struct read_txn *txn, void *unused);
