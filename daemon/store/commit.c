#include "changes.h"
#include "files.h"
#include "guard.h"

struct commit {
    struct environment *environment;
    struct edit_list *lists;
    struct totals *totals;
    MDB_txn *transaction; /* while one is open */
    int result;
};

static int store(const struct environment *environment, MDB_txn *transaction, MDB_val key,
                 const struct edit *edit) {
    const MDB_val value = {edit->record.size, (void *)edit->record.data};
    MDB_val present = value;
    int result = mdb_put(transaction, environment->table, &key, &present, MDB_NOOVERWRITE);
    if (result == MDB_SUCCESS)
        return changes_note_new(environment, transaction, key, edit->record);
    if (result != MDB_KEYEXIST || edit->unless_present)
        return result == MDB_KEYEXIST ? MDB_SUCCESS : result;
    result = mdb_put(transaction, environment->table, &key, (MDB_val *)&value, 0);
    return result == MDB_SUCCESS ? changes_note(environment, transaction, key, edit->record) : result;
}

static int apply(const struct environment *environment, MDB_txn *transaction, struct edit *edit) {
    uint8_t room[STORED_KEY_SIZE];
    MDB_val key = stored_key(edit->key, room);
    if (edit->record.size)
        return store(environment, transaction, key, edit);
    int result = mdb_del(transaction, environment->table, &key, NULL);
    edit->missing = result == MDB_NOTFOUND;
    if (result == MDB_SUCCESS)
        return changes_note(environment, transaction, key, NO_SLICE);
    return edit->missing ? MDB_SUCCESS : result;
}

static status_t abandon(void *context) {
    struct commit *commit = context;
    MDB_txn *transaction = commit->transaction;
    commit->transaction = NULL;
    if (transaction)
        mdb_txn_abort(transaction);
    return ST_OK;
}

static status_t transact(void *context) {
    struct commit *commit = context;
    const struct environment *environment = commit->environment;
    int result = mdb_txn_begin(environment->lmdb, NULL, 0, &commit->transaction);
    for (struct edit_list *list = commit->lists; list; list = list->next)
        for (size_t i = 0; i < list->count && result == MDB_SUCCESS; i++)
            result = apply(environment, commit->transaction, &list->edits[i]);
    if (result == MDB_SUCCESS) {
        result = mdb_txn_commit(commit->transaction);
        commit->transaction = NULL;
    }
    if (result == MDB_SUCCESS)
        result = mdb_txn_begin(environment->lmdb, NULL, MDB_RDONLY, &commit->transaction);
    if (result == MDB_SUCCESS)
        result = environment_totals(environment, commit->transaction, commit->totals);
    if (result == MDB_SUCCESS) {
        struct stamp stamp = environment_stamp(environment, commit->totals);
        stamp_write(environment->directory, &stamp);
    }
    commit->result = result;
    return environment_result(environment, result, "write to");
}

status_t environment_write(struct environment *environment, struct edit_list *lists, struct totals *totals) {
    size_t bytes = 0;
    for (const struct edit_list *list = lists; list; list = list->next)
        for (size_t i = 0; i < list->count; i++)
            bytes += list->edits[i].record.size;
    for (;;) {
        TRY(environment_enter(environment));
        struct commit commit = {.environment = environment, .lists = lists, .totals = totals};
        status_t status = environment->damaged ? fail(ST_CORRUPT, "its data file is damaged")
                                               : guard_run(transact, &commit);
        if (guard_run(abandon, &commit) != ST_OK || status == ST_CORRUPT)
            environment->damaged = true;
        environment_leave(environment);
        /* After a failed write of its meta page, LMDB refuses everything until it is opened again. */
        if (status == ST_IO && commit.result != MDB_MAP_FULL)
            environment_close(environment);
        if (commit.result != MDB_MAP_FULL)
            return status;
        TRY(environment_grow(environment, bytes));
    }
}

status_t environment_commit(struct environment *environment, struct edit_list *lists, struct totals *totals) {
    guard_leave_on_crash(PATH(SUSPECT_FILE, environment->directory));
    return environment_write(environment, lists, totals);
}
