#include "changes.h"

#include "read_txn.h"
#include "record.h"

struct note {
    uint64_t checksum; /* the record's; 0 after a delete */
    uint64_t seal;     /* of the key, with that as the seed */
};

static struct note note_for(MDB_val key, uint64_t checksum) {
    return (struct note){checksum, checksum_64(slice_of_val(key), checksum)};
}

int changes_note(const struct environment *environment, MDB_txn *transaction, MDB_val key,
                 struct slice record) {
    struct record layout;
    struct note note = note_for(key, record_locate(record, &layout) ? layout.checksum : 0);
    return mdb_put(transaction, environment->changes, &key, &(MDB_val){sizeof note, &note}, 0);
}

int changes_note_new(const struct environment *environment, MDB_txn *transaction, MDB_val key,
                     struct slice record) {
    int result = mdb_get(transaction, environment->changes, &key, &(MDB_val){0});
    if (result == MDB_SUCCESS)
        return changes_note(environment, transaction, key, record);
    return result == MDB_NOTFOUND ? MDB_SUCCESS : result;
}

status_t changes_vouch(const struct read_txn *txn, MDB_val key, struct slice record) {
    const struct environment *environment = txn->environment;
    struct record layout;
    /* What is no record at all fails its reader's own check. */
    if (!txn->totals.changes || !record_locate(record, &layout))
        return ST_OK;
    MDB_val note;
    int result = mdb_get(txn->transaction, environment->changes, &key, &note);
    if (result == MDB_NOTFOUND)
        return ST_OK;
    TRY(environment_result(environment, result, "read"));
    if (note.mv_size != sizeof(struct note) || load_le(note.mv_data, 8) != layout.checksum)
        return fail(ST_CORRUPT, "the index of its data file leads to an outdated record");
    return ST_OK;
}

status_t changes_check(struct read_txn *txn, void *unused) {
    (void)unused;
    const struct environment *environment = txn->environment;
    int result = mdb_cursor_open(txn->transaction, environment->changes, &txn->cursor);
    uint64_t intact = 0;
    for (MDB_val key, value, found; result == MDB_SUCCESS && intact <= txn->totals.changes; intact++) {
        result = mdb_cursor_get(txn->cursor, &key, &value, MDB_NEXT);
        if (result != MDB_SUCCESS || key.mv_size > STORED_KEY_SIZE || value.mv_size != sizeof(struct note))
            break;
        struct note expected = note_for(key, load_le(value.mv_data, 8));
        if (memcmp(&expected, value.mv_data, sizeof expected) != 0 ||
            mdb_get(txn->transaction, environment->changes, &key, &found) != MDB_SUCCESS)
            break;
    }
    if (result != MDB_NOTFOUND || intact != txn->totals.changes)
        return fail(ST_CORRUPT, "its list of overwritten keys is damaged");
    return ST_OK;
}
