#include "overwrites.h"

#include "record.h"

struct row {
    uint64_t checksum; /* the record's; 0 after a delete */
    uint64_t seal;     /* of the key, with that as the seed */
};

static struct row row_for(MDB_val key, uint64_t checksum) {
    return (struct row){checksum, checksum_64(slice_of_val(key), checksum)};
}

int overwrites_put(const struct environment *environment, MDB_txn *transaction, MDB_val key,
                   struct slice record) {
    struct record layout;
    struct row row = row_for(key, record_locate(record, &layout) ? layout.checksum : 0);
    return mdb_put(transaction, environment->changes, &key, &(MDB_val){sizeof row, &row}, 0);
}

int overwrites_put_if_listed(const struct environment *environment, MDB_txn *transaction, MDB_val key,
                             struct slice record) {
    int result = mdb_get(transaction, environment->changes, &key, &(MDB_val){0});
    if (result == MDB_SUCCESS)
        return overwrites_put(environment, transaction, key, record);
    return result == MDB_NOTFOUND ? MDB_SUCCESS : result;
}

status_t overwrites_check_record(const struct environment *environment, MDB_txn *transaction, MDB_val key,
                                 struct slice record) {
    struct record layout;
    /* What is no record at all fails its reader's own check. */
    if (!record_locate(record, &layout))
        return ST_OK;
    MDB_val row;
    int result = mdb_get(transaction, environment->changes, &key, &row);
    if (result == MDB_NOTFOUND)
        return ST_OK;
    TRY(environment_result(environment, result, "read"));
    if (row.mv_size != sizeof(struct row) || load_le(row.mv_data, 8) != layout.checksum)
        return fail(ST_CORRUPT, "the index of its data file leads to an outdated record");
    return ST_OK;
}

status_t overwrites_check_all(const struct environment *environment, MDB_txn *transaction,
                              MDB_cursor **cursor, uint64_t count) {
    int result = mdb_cursor_open(transaction, environment->changes, cursor);
    uint64_t intact = 0;
    for (MDB_val key, value, found; result == MDB_SUCCESS && intact <= count; intact++) {
        result = mdb_cursor_get(*cursor, &key, &value, MDB_NEXT);
        if (result != MDB_SUCCESS || key.mv_size > STORED_KEY_SIZE || value.mv_size != sizeof(struct row))
            break;
        struct row expected = row_for(key, load_le(value.mv_data, 8));
        if (memcmp(&expected, value.mv_data, sizeof expected) != 0 ||
            mdb_get(transaction, environment->changes, &key, &found) != MDB_SUCCESS)
            break;
    }
    if (result != MDB_NOTFOUND || intact != count)
        return fail(ST_CORRUPT, "its list of overwritten keys is damaged");
    return ST_OK;
}
