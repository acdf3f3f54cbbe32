/* Writing to an environment: each call is one synced transaction. */
#include "guard.h"
#include "marks.h"
#include "overwrites.h"
#include "record.h"
#include "socket_path.h"

struct commit {
    struct environment *environment;
    struct edit_list *lists;
    bool appends;
    struct totals *totals;
    MDB_txn *transaction; /* while one is open */
    MDB_txn *reader;      /* for the totals afterwards */
    int64_t compact_bytes;
    uint64_t saved_bytes;
    struct mark_counts marks;
    int result;
};

/* A record's share of full pages. LMDB gives one of over half a page whole pages of its own. */
static int64_t compact_size(const struct commit *commit, MDB_val key, MDB_val record) {
    enum { PAGE_HEAD = 16, NODE_HEAD = 10 };
    size_t page = commit->environment->last.page_size;
    size_t node = NODE_HEAD + key.mv_size + record.mv_size;
    size_t on_a_page = (page - PAGE_HEAD) / node;
    return (int64_t)(on_a_page >= 2 ? page / on_a_page
                                    : round_up(PAGE_HEAD + record.mv_size, page) + NODE_HEAD + key.mv_size);
}

/* What compression saves in a record: 0 for a plain one, and for what is none. */
static uint64_t savings_of(struct slice record) {
    struct record coded;
    if (!record_locate(record, &coded) || !coded.is_coded)
        return 0;
    struct record plain = record_as_plain(&coded);
    return larger(record_size(&plain), record_size(&coded) + 1) - record_size(&coded);
}

static void count_in(struct commit *commit, MDB_val key, MDB_val record) {
    commit->compact_bytes += compact_size(commit, key, record);
    commit->saved_bytes += savings_of(slice_of_val(record));
}

static void count_out(struct commit *commit, MDB_val key, MDB_val record) {
    commit->compact_bytes -= compact_size(commit, key, record);
    commit->saved_bytes -= smaller(savings_of(slice_of_val(record)), commit->saved_bytes);
}

static int store(struct commit *commit, MDB_val key, struct edit *edit) {
    const struct environment *environment = commit->environment;
    MDB_txn *transaction = commit->transaction;
    MDB_val value = val_of(edit->record);
    MDB_val present = value;
    /* Appending fills each page. It is refused for a key that is not the last. */
    int result =
        commit->appends ? mdb_put(transaction, environment->table, &key, &value, MDB_APPEND) : MDB_KEYEXIST;
    if (result == MDB_KEYEXIST)
        result = mdb_put(transaction, environment->table, &key, &present, MDB_NOOVERWRITE);
    edit->had_record = result == MDB_KEYEXIST;
    if (edit->had_record && edit->unless_present)
        return MDB_SUCCESS;
    count_in(commit, key, value);
    if (!edit->had_record)
        return result == MDB_SUCCESS ? overwrites_put_if_listed(environment, transaction, key, edit->record)
                                     : result;
    count_out(commit, key, present);
    TRY_LMDB(mdb_put(transaction, environment->table, &key, &value, 0));
    return overwrites_put(environment, transaction, key, edit->record);
}

static int recode(struct commit *commit, MDB_val key, struct edit *edit) {
    MDB_val present;
    struct record record;
    int result = mdb_get(commit->transaction, commit->environment->table, &key, &present);
    edit->had_record = false;
    if (result == MDB_SUCCESS && record_locate(slice_of_val(present), &record) &&
        record.checksum == edit->replaced)
        return store(commit, key, edit);
    return result == MDB_NOTFOUND ? MDB_SUCCESS : result;
}

static int delete_key(struct commit *commit, MDB_val key, struct edit *edit) {
    const struct environment *environment = commit->environment;
    MDB_val present;
    int result = mdb_get(commit->transaction, environment->table, &key, &present);
    edit->had_record = result == MDB_SUCCESS;
    if (!edit->had_record)
        return result == MDB_NOTFOUND ? MDB_SUCCESS : result;
    count_out(commit, key, present);
    TRY_LMDB(mdb_del(commit->transaction, environment->table, &key, NULL));
    return overwrites_put(environment, commit->transaction, key, NO_SLICE);
}

static int set_mark(struct commit *commit, MDB_val key, uint64_t mark) {
    return commit->marks.are_kept ? marks_set(commit->transaction, &commit->marks, slice_of_val(key), mark)
                                  : MDB_SUCCESS;
}

static int write_key(struct commit *commit, MDB_val key, struct edit *edit) {
    TRY_LMDB(edit->record.size ? store(commit, key, edit) : delete_key(commit, key, edit));
    return set_mark(commit, key, edit->record.size ? edit->mark : 0);
}

/* A put that is spared gets a new mark, since a push may have found it equal to the outdated record. */
static int outdate(struct commit *commit, MDB_val key, struct edit *edit) {
    MDB_val present;
    struct record record;
    uint64_t mark;
    edit->had_record = edit->was_spared = false;
    int result = mdb_get(commit->transaction, commit->environment->table, &key, &present);
    if (result != MDB_SUCCESS ||
        (record_locate(slice_of_val(present), &record) && record.checksum == edit->replaced))
        return result == MDB_NOTFOUND ? MDB_SUCCESS : result;
    TRY_LMDB(marks_get(commit->transaction, &commit->marks, slice_of_val(key), &mark));
    edit->was_spared = mark_kind(mark) == MARK_PUT;
    return edit->was_spared ? set_mark(commit, key, edit->mark) : write_key(commit, key, edit);
}

static int unmark(struct commit *commit, MDB_val key, struct edit *edit) {
    uint64_t mark;
    int result = marks_get(commit->transaction, &commit->marks, slice_of_val(key), &mark);
    edit->had_record = result == MDB_SUCCESS && mark == edit->replaced;
    return edit->had_record ? set_mark(commit, key, 0) : result;
}

static int apply(struct commit *commit, struct edit *edit) {
    static int (*const steps[])(struct commit *, MDB_val, struct edit *) = {
        [EDIT_WRITE] = write_key, [EDIT_RECODE] = recode, [EDIT_OUTDATE] = outdate, [EDIT_UNMARK] = unmark};
    uint8_t room[STORED_KEY_SIZE];
    return edit->kind == EDIT_MARK ? set_mark(commit, val_of(edit->key), edit->mark)
                                   : steps[edit->kind](commit, stored_key(edit->key, room), edit);
}

static int apply_lists(struct commit *commit) {
    MDB_txn *transaction = commit->transaction;
    struct mark_counts *marks = &commit->marks;
    TRY_LMDB(environment_count_marks(transaction, marks));
    struct mark_counts marks_before = *marks;
    uint64_t saved_before = commit->saved_bytes = environment_saved_bytes(transaction);
    for (struct edit_list *list = commit->lists; list; list = list->next) {
        if (list->marks_all || (list->keeps_marks && !marks->are_kept))
            TRY_LMDB(marks_begin(commit->environment, transaction, list->old_mark, marks));
        for (size_t i = 0; i < list->count; i++)
            TRY_LMDB(apply(commit, &list->edits[i]));
    }
    if (marks->are_kept != marks_before.are_kept || memcmp(marks->of, marks_before.of, sizeof marks->of) != 0)
        TRY_LMDB(
            mdb_put(transaction, MAIN_DATABASE, MARK_COUNTS_KEY, &(MDB_val){sizeof marks->of, marks->of}, 0));
    MDB_val saved = {sizeof commit->saved_bytes, &commit->saved_bytes};
    return commit->saved_bytes == saved_before
               ? MDB_SUCCESS
               : mdb_put(transaction, MAIN_DATABASE, SAVED_BYTES_KEY, &saved, 0);
}

static status_t abandon(void *context) {
    struct commit *commit = context;
    MDB_txn *transaction = commit->transaction;
    MDB_txn *reader = commit->reader;
    commit->transaction = commit->reader = NULL;
    if (reader)
        mdb_txn_abort(reader);
    if (transaction)
        mdb_txn_abort(transaction);
    return ST_OK;
}

static int apply_and_commit(struct commit *commit) {
    const struct environment *environment = commit->environment;
    commit->compact_bytes = (int64_t)environment->last.compact_bytes;
    /* Allocated first, or a lack of memory would leave a commit that max-size has not counted. */
    TRY_LMDB(mdb_txn_begin(environment->lmdb, NULL, MDB_RDONLY, &commit->reader));
    mdb_txn_reset(commit->reader);
    TRY_LMDB(mdb_txn_begin(environment->lmdb, NULL, 0, &commit->transaction));
    TRY_LMDB(apply_lists(commit));
    int result = mdb_txn_commit(commit->transaction);
    commit->transaction = NULL;
    TRY_LMDB(result);
    TRY_LMDB(mdb_txn_renew(commit->reader));
    return environment_totals(environment, commit->reader, commit->totals);
}

static status_t transact(void *context) {
    struct commit *commit = context;
    commit->result = apply_and_commit(commit);
    return environment_result(commit->environment, commit->result, "write to");
}

/* A commit that failed may have changed the meta pages all the same. */
static void update_stamp(const struct commit *commit, int folder, status_t status) {
    struct environment *environment = commit->environment;
    struct totals *totals = commit->totals;
    environment->was_written = true;
    environment_remember_ctime(environment, folder);
    if (status != ST_OK) {
        environment->last = environment_stamp(
            environment, &(struct totals){.compact_bytes = environment->last.compact_bytes});
        return;
    }
    size_t estimate = commit->compact_bytes > 0 ? (size_t)commit->compact_bytes : 0;
    totals->compact_bytes = commit->appends ? totals->bytes : smaller(estimate, totals->bytes);
    totals->saved_bytes = commit->saved_bytes;
    environment->last = environment_stamp(environment, totals);
    stamp_write(folder, &environment->last);
}

/* The caller has entered the environment. */
static status_t attempt(struct commit *commit) {
    struct environment *environment = commit->environment;
    if (environment->damaged)
        return fail(ST_CORRUPT, "its data file is damaged");
    SCOPED_FD folder = -1;
    bool is_linked;
    TRY(environment_open_folder(environment, &folder, &is_linked));
    if (is_linked && !commit->appends)
        return fail(ST_BUSY, "its data file is linked into another directory, so it is copied first");
    status_t status = guard_run(transact, commit);
    if (guard_run(abandon, commit) != ST_OK || status == ST_CORRUPT)
        environment->damaged = true;
    update_stamp(commit, folder, status);
    return status;
}

static status_t write_all(struct commit commit) {
    struct environment *environment = commit.environment;
    size_t bytes = 0;
    for (const struct edit_list *list = commit.lists; list; list = list->next)
        for (size_t i = 0; i < list->count; i++)
            bytes += list->edits[i].record.size;
    for (;;) {
        TRY(environment_enter(environment));
        commit.result = MDB_SUCCESS;
        status_t status = attempt(&commit);
        environment_leave(environment);
        /* After a failed write of its meta page, LMDB refuses everything until it is opened again. */
        if (status == ST_IO && commit.result != MDB_MAP_FULL)
            environment_close(environment);
        if (commit.result != MDB_MAP_FULL)
            return status;
        TRY(environment_grow(environment, bytes));
    }
}

status_t environment_append(struct environment *environment, struct edit_list *lists, struct totals *totals) {
    return write_all((struct commit){environment, lists, .appends = true, .totals = totals});
}

static unsigned highest_format(const struct edit_list *lists) {
    unsigned format = FORMAT_PLAIN;
    struct record record;
    for (const struct edit_list *list = lists; list; list = list->next) {
        if (list->keeps_marks)
            return FORMAT_TRACED;
        for (size_t i = 0; i < list->count; i++)
            if (record_locate(list->edits[i].record, &record))
                format = (unsigned)larger(format, record_format(&record));
    }
    return format;
}

status_t environment_commit(struct environment *environment, struct edit_list *lists, struct totals *totals) {
    TRY(data_directory_admit(environment->home, highest_format(lists)));
    guard_leave_on_crash(PATH(DIRECTORY_DATA "/%s/" SUSPECT_FILE, environment->name));
    TRY(write_all((struct commit){environment, lists, .totals = totals}));
    /* Nothing is acknowledged into a file that was removed meanwhile. */
    return environment_check(environment);
}
