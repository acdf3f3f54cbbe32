#include "environment_private.h"

static int apply(const struct environment *environment, MDB_txn *transaction, struct edit *edit) {
    uint8_t room[STORED_KEY_SIZE];
    MDB_val key = stored_key(edit->key, room);
    if (edit->record.size) {
        MDB_val value = {edit->record.size, (void *)edit->record.data};
        return mdb_put(transaction, environment->table, &key, &value, 0);
    }
    int result = mdb_del(transaction, environment->table, &key, NULL);
    edit->missing = result == MDB_NOTFOUND;
    return edit->missing ? MDB_SUCCESS : result;
}

static int transact(const struct environment *environment, struct edit_list *lists, struct totals *totals) {
    MDB_txn *transaction;
    int result = mdb_txn_begin(environment->lmdb, NULL, 0, &transaction);
    if (result != MDB_SUCCESS)
        return result;
    for (struct edit_list *list = lists; list; list = list->next)
        for (size_t i = 0; i < list->count && result == MDB_SUCCESS; i++)
            result = apply(environment, transaction, &list->edits[i]);
    if (result != MDB_SUCCESS) {
        mdb_txn_abort(transaction);
        return result;
    }
    result = mdb_txn_commit(transaction);
    if (result == MDB_SUCCESS)
        result = mdb_txn_begin(environment->lmdb, NULL, MDB_RDONLY, &transaction);
    if (result == MDB_SUCCESS) {
        environment_totals(environment, transaction, totals);
        mdb_txn_abort(transaction);
    }
    return result;
}

status_t environment_commit(struct environment *environment, struct edit_list *lists, struct totals *totals) {
    size_t bytes = 0;
    for (const struct edit_list *list = lists; list; list = list->next)
        for (size_t i = 0; i < list->count; i++)
            bytes += list->edits[i].record.size;
    for (;;) {
        TRY(environment_enter(environment));
        int result = transact(environment, lists, totals);
        environment_leave(environment);
        if (result != MDB_MAP_FULL)
            return environment_result(environment, result, "write to");
        TRY(environment_grow(environment, bytes));
    }
}
