/* The LMDB database "changes". It has the current checksum of every key that was ever overwritten or deleted.
 *
 * Freed pages keep old records with their checksums intact, and one flipped bit in a page number can lead the
 * index back to them. Such a record is told by this table, which shares no page with the records. A key that
 * was written once has no older record, so in most caches the table is empty and costs nothing. */
#pragma once

#include "environment_private.h"

/* Records that the key now has `record`, or none if that is empty. Gives an LMDB result, as does the next. */
int overwrites_put(const struct environment *environment, MDB_txn *transaction, MDB_val key,
                   struct slice record);
/* For a key that had no record until now. It needs a row only if it was deleted before. */
int overwrites_put_if_listed(const struct environment *environment, MDB_txn *transaction, MDB_val key,
                             struct slice record);

/* ST_CORRUPT if `record` is not the key's current one. */
MUST_CHECK status_t overwrites_check_record(const struct environment *environment, MDB_txn *transaction,
                                            MDB_val key, struct slice record);
/* ST_CORRUPT unless all `count` rows are there and intact. The caller closes `cursor`. */
MUST_CHECK status_t overwrites_check_all(const struct environment *environment, MDB_txn *transaction,
                                         MDB_cursor **cursor, uint64_t count);
