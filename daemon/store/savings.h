/* What compression saves in an environment. The sum stands in LMDB's main database, beside the names of the
 * other two, so that it is committed with the records. These give LMDB results, where they can fail. */
#pragma once

#include <lmdb.h>

#include "bytes.h"

/* 0 for a plain record, and for what is none. */
uint64_t savings_of(struct slice record);

/* 0 if the sum is absent or unreadable. Nothing but `status` and the directory's mark depends on it. */
uint64_t savings_read(MDB_txn *transaction);
int savings_write(MDB_txn *transaction, uint64_t bytes);
