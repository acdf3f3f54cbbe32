#include "savings.h"

#include "environment_private.h"
#include "record.h"

#define SAVINGS_KEY (&(MDB_val){sizeof "saved" - 1, "saved"})

uint64_t savings_of(struct slice record) {
    struct record layout;
    if (!record_locate(record, &layout) || !layout.is_coded)
        return 0;
    struct record plain = record_as_plain(&layout);
    return larger(record_size(&plain), record_size(&layout) + 1) - record_size(&layout);
}

uint64_t savings_read(MDB_txn *transaction) {
    MDB_val sum;
    bool is_there = mdb_get(transaction, MAIN_DATABASE, SAVINGS_KEY, &sum) == MDB_SUCCESS &&
                    sum.mv_size == sizeof(uint64_t);
    uint64_t bytes = is_there ? load_le(sum.mv_data, sizeof bytes) : 0;
    return bytes >> 60 ? 0 : bytes;
}

int savings_write(MDB_txn *transaction, uint64_t bytes) {
    return mdb_put(transaction, MAIN_DATABASE, SAVINGS_KEY, &(MDB_val){sizeof bytes, &bytes}, 0);
}
