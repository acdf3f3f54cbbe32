/* Shared by the files of this layer that call LMDB. */
#pragma once

#include <lmdb.h>
#include <pthread.h>

#include "checksum.h"
#include "environment.h"
#include "stamp.h"

struct environment {
    struct data_directory *home;
    char *name;
    /* Shared by every transaction; exclusive to open, close or remap. */
    pthread_rwlock_t lock;
    MDB_env *lmdb;
    MDB_dbi table, changes;
    /* The file as it was when it was opened or written, if it has been. Whoever commits may change it under
     * the shared lock. */
    struct stamp last;
    struct timespec known_ctime; /* the file's ctime when it was first opened, or last written from here */
    bool ended, was_written;
    _Atomic bool is_open;
    _Atomic bool damaged;
    _Atomic uintptr_t map_start; /* 0 until a reader has looked it up */
};

/* Takes the shared lock on an open environment. */
MUST_CHECK status_t environment_enter(struct environment *environment);
void environment_leave(struct environment *environment);

/* Turns an LMDB result into a status and a message. */
MUST_CHECK status_t environment_result(const struct environment *environment, int result, const char *action);

/* Makes room for `extra` more bytes. The caller holds no lock. */
MUST_CHECK status_t environment_grow(struct environment *environment, size_t extra);

/* The stamp of the transaction that has just been committed, or opened. */
struct stamp environment_stamp(const struct environment *environment, const struct totals *totals);
/* That on disk. */
bool environment_read_stamp(const struct environment *environment, struct stamp *stamp);
/* environment_commit(), for a new environment that is being filled in the order of keys. */
MUST_CHECK status_t environment_append(struct environment *environment, struct edit_list *lists,
                                       struct totals *totals);

/* environment_check() under either lock. It gives the directory, for the caller to close even after a
 * failure. `is_linked` may be NULL. */
MUST_CHECK status_t environment_open_folder(struct environment *environment, int *folder, bool *is_linked);

/* To follow each write to the data file. */
void environment_remember_ctime(struct environment *environment, int folder);

/* LMDB's handle of it, which is the same in every environment. */
enum { MAIN_DATABASE = 1 };
/* Sums that stand there, beside the names of the other two, so that they are committed with the records. */
#define MARK_COUNTS_KEY (&(MDB_val){sizeof "marks" - 1, "marks"})
#define SAVED_BYTES_KEY (&(MDB_val){sizeof "saved" - 1, "saved"})

/* For a function that gives an LMDB result, which is 0 for success as a status is. */
#define TRY_LMDB TRY

#define DATA_FILE "data.mdb"
#define SUSPECT_FILE "suspect"

/* These two give an LMDB result. */
int environment_totals(const struct environment *environment, MDB_txn *transaction, struct totals *totals);
int environment_count_marks(MDB_txn *transaction, struct mark_counts *counts);
/* 0 if the sum is absent or unreadable. Nothing but `status` and the directory's format depends on it. */
uint64_t environment_saved_bytes(MDB_txn *transaction);

/* LMDB keys hold 511 bytes, so a longer key is cut and a digest of all of it added. */
enum { PLAIN_KEY_SIZE = 400, STORED_KEY_SIZE = PLAIN_KEY_SIZE + DIGEST_SIZE };

static inline MDB_val val_of(struct slice slice) {
    return (MDB_val){slice.size, (void *)slice.data};
}

static inline MDB_val stored_key(struct slice key, uint8_t room[STORED_KEY_SIZE]) {
    if (key.size <= PLAIN_KEY_SIZE)
        return val_of(key);
    memcpy(room, key.data, PLAIN_KEY_SIZE);
    checksum_128(key, 0, room + PLAIN_KEY_SIZE);
    return (MDB_val){STORED_KEY_SIZE, room};
}

static inline struct slice slice_of_val(MDB_val val) {
    return slice_of(val.mv_data, val.mv_size);
}
