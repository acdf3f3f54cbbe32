#include "marks.h"

#include "environment_private.h"

struct sealed {
    uint64_t mark;
    uint64_t seal; /* of its name, with the mark as the seed */
};

/* Its kind as a byte, and then the position. */
struct name {
    uint8_t bytes[1 + STORED_KEY_SIZE];
    MDB_val val;
};

static MDB_val *name_init(struct name *name, enum mark_kind kind, struct slice position) {
    position.size = smaller(position.size, STORED_KEY_SIZE);
    name->bytes[0] = (uint8_t)kind;
    slice_copy(name->bytes + 1, position);
    name->val = (MDB_val){1 + position.size, name->bytes};
    return &name->val;
}

static int unseal(MDB_val name, MDB_val value, uint64_t *mark) {
    struct sealed sealed;
    if (value.mv_size != sizeof sealed || name.mv_size > 1 + STORED_KEY_SIZE)
        return MDB_CORRUPTED;
    memcpy(&sealed, value.mv_data, sizeof sealed);
    *mark = sealed.mark;
    return sealed.seal == checksum_64(slice_of_val(name), sealed.mark) ? MDB_SUCCESS : MDB_CORRUPTED;
}

int marks_get(MDB_txn *transaction, const struct mark_counts *counts, struct slice position, uint64_t *mark) {
    *mark = 0;
    for (enum mark_kind kind = MARK_PUT; kind < MARK_KINDS; kind++) {
        struct name name;
        MDB_val value;
        int result = counts->of[kind]
                         ? mdb_get(transaction, MAIN_DATABASE, name_init(&name, kind, position), &value)
                         : MDB_NOTFOUND;
        if (result != MDB_NOTFOUND)
            return result == MDB_SUCCESS ? unseal(name.val, value, mark) : result;
    }
    return MDB_SUCCESS;
}

int marks_set(MDB_txn *transaction, struct mark_counts *counts, struct slice position, uint64_t mark) {
    struct name name;
    for (enum mark_kind kind = MARK_PUT; kind < MARK_KINDS; kind++) {
        int result = counts->of[kind]
                         ? mdb_del(transaction, MAIN_DATABASE, name_init(&name, kind, position), NULL)
                         : MDB_NOTFOUND;
        if (result != MDB_SUCCESS && result != MDB_NOTFOUND)
            return result;
        counts->of[kind] -= result == MDB_SUCCESS;
    }
    if (!mark_kind(mark))
        return MDB_SUCCESS;
    name_init(&name, mark_kind(mark), position);
    struct sealed sealed = {mark, checksum_64(slice_of_val(name.val), mark)};
    counts->of[mark_kind(mark)]++;
    return mdb_put(transaction, MAIN_DATABASE, &name.val, &(MDB_val){sizeof sealed, &sealed}, 0);
}

/* The transaction closes the cursor. */
int marks_begin(const struct environment *environment, MDB_txn *transaction, uint64_t mark,
                struct mark_counts *counts) {
    counts->are_kept = true;
    if (!mark)
        return MDB_SUCCESS;
    MDB_cursor *cursor;
    TRY_LMDB(mdb_cursor_open(transaction, environment->table, &cursor));
    int result;
    for (MDB_val key, record; (result = mdb_cursor_get(cursor, &key, &record, MDB_NEXT)) == MDB_SUCCESS;) {
        uint64_t present;
        TRY_LMDB(marks_get(transaction, counts, slice_of_val(key), &present));
        if (!present)
            TRY_LMDB(marks_set(transaction, counts, slice_of_val(key), mark));
    }
    return result == MDB_NOTFOUND ? MDB_SUCCESS : result;
}

status_t marks_of_key(struct read_txn *txn, struct slice key, uint64_t *mark) {
    uint8_t room[STORED_KEY_SIZE];
    return environment_result(
        txn->environment,
        marks_get(txn->transaction, &txn->totals.marks, slice_of_val(stored_key(key, room)), mark), "read");
}

status_t marks_next(struct read_txn *txn, enum mark_kind kind, struct slice after, struct marked *marked) {
    struct name start;
    MDB_val name = *name_init(&start, kind, after);
    MDB_val value = {0};
    int result = txn->cursor ? MDB_SUCCESS : mdb_cursor_open(txn->transaction, MAIN_DATABASE, &txn->cursor);
    if (result == MDB_SUCCESS)
        result = mdb_cursor_get(txn->cursor, &name, &value, MDB_SET_RANGE);
    if (result == MDB_SUCCESS && slice_equal(slice_of_val(name), slice_of_val(start.val)))
        result = mdb_cursor_get(txn->cursor, &name, &value, MDB_NEXT);
    if (result == MDB_SUCCESS && slice_compare(slice_of_val(name), slice_of_val(start.val)) <= 0)
        result = MDB_CORRUPTED;
    if (result == MDB_NOTFOUND || (result == MDB_SUCCESS && *(const uint8_t *)name.mv_data != kind))
        return ST_MISS;
    if (result != MDB_SUCCESS)
        return environment_result(txn->environment, result, "read");
    marked->position = slice_after(slice_of_val(name), 1);
    return environment_result(txn->environment, unseal(name, value, &marked->mark), "read");
}

status_t marks_check(struct read_txn *txn, void *unused) {
    (void)unused;
    for (enum mark_kind kind = MARK_PUT; kind < MARK_KINDS; kind++) {
        uint64_t count = 0;
        status_t status;
        for (struct marked marked = {0}; (status = marks_next(txn, kind, marked.position, &marked)) == ST_OK;)
            count++;
        TRY(status == ST_MISS ? ST_OK : status);
        if (count != txn->totals.marks.of[kind])
            return fail(ST_CORRUPT, "its list of unpublished records is damaged");
    }
    return txn->totals.marks.are_kept ? ST_OK : ST_MISS;
}
