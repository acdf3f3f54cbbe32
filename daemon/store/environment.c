#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bounds.h"
#include "durable.h"
#include "environment_private.h"
#include "guard.h"
#include "socket_path.h"
#include "text.h"

#define MAP_STEP (4 * MIB)

struct environment *environment_new(struct data_directory *home, const char *name) {
    struct environment *environment = calloc(1, sizeof *environment);
    if (!environment || !(environment->name = strdup(name))) {
        free(environment);
        return NULL;
    }
    environment->home = home;
    /* By default a stream of readers would keep the map from ever growing. */
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&environment->lock, &attributes);
    pthread_rwlockattr_destroy(&attributes);
    return environment;
}

static void close_lmdb(struct environment *environment) {
    if (environment->lmdb)
        mdb_env_close(environment->lmdb);
    environment->lmdb = NULL;
    environment->is_open = environment->was_written = false;
    environment->map_start = 0;
}

void environment_free(struct environment *environment) {
    if (!environment)
        return;
    close_lmdb(environment);
    pthread_rwlock_destroy(&environment->lock);
    free(environment->name);
    free(environment);
}

void environment_close(struct environment *environment) {
    pthread_rwlock_wrlock(&environment->lock);
    close_lmdb(environment);
    pthread_rwlock_unlock(&environment->lock);
}

bool environment_is_open(const struct environment *environment) {
    return environment->is_open;
}

void environment_end(struct environment *environment) {
    pthread_rwlock_wrlock(&environment->lock);
    close_lmdb(environment);
    environment->ended = true;
    pthread_rwlock_unlock(&environment->lock);
}

bool environment_free_memory(struct environment *environment) {
    if (pthread_rwlock_trywrlock(&environment->lock) != 0)
        return false;
    bool was_written = environment->was_written;
    if (was_written)
        close_lmdb(environment);
    pthread_rwlock_unlock(&environment->lock);
    return was_written;
}

status_t environment_result(const struct environment *environment, int result, const char *action) {
    if (result == MDB_SUCCESS)
        return ST_OK;
    struct path path = data_directory_describe(environment->home, environment->name);
    if (result < 0) {
        bool damaged = result != MDB_READERS_FULL && result != MDB_MAP_FULL && result != MDB_TXN_FULL &&
                       result != MDB_PANIC;
        return fail(damaged ? ST_CORRUPT : ST_IO, "cannot %s %s: %s", action, QUOTE_TEXT(path.text),
                    mdb_strerror(result));
    }
    /* LMDB reports a short write as EIO, whatever its cause. */
    errno = result == EIO && data_directory_space(environment->home).free < MIB ? ENOSPC : result;
    status_t status = fail_errno("cannot %s %s", action, QUOTE_TEXT(path.text));
    if (status == ST_FULL)
        return fail(status, "%s; flush a dataset or free some space", failure_text());
    return result == ENOENT || result == EINVAL ? ST_CORRUPT : status;
}

static status_t displace(struct environment *environment) {
    struct path file = data_directory_describe(environment->home, PATH("%s/" DATA_FILE, environment->name));
    return data_directory_displace(environment->home, file.text);
}

/* Whether the daemon knows what the file has to look like. */
static bool is_watched(const struct environment *environment) {
    return environment->last.page_size && !environment->damaged;
}

/* An inode tells nothing once its file is closed, nor when `cp` writes over it. The meta pages do. */
static bool is_ours(const struct environment *environment, int folder, int fd) {
    int open_fd = -1;
    if (environment->lmdb)
        mdb_env_get_fd(environment->lmdb, &open_fd);
    struct stamp found = {0};
    stamp_measure(&found, fd, environment->last.page_size);
    return memcmp(found.meta, environment->last.meta, sizeof found.meta) == 0 &&
           (open_fd < 0 || file_is_at(open_fd, folder, DATA_FILE));
}

status_t environment_open_folder(struct environment *environment, int *folder, bool *is_linked) {
    TRY(data_directory_check(environment->home));
    *folder = durable_open_folder(environment->home->variants, environment->name);
    SCOPED_FD fd = *folder < 0 ? -1 : openat(*folder, DATA_FILE, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return (errno == ENOENT || errno == ENOTDIR) && is_watched(environment)
                   ? displace(environment)
                   : environment_result(environment, errno, "open");
    struct stat file;
    if (is_linked)
        *is_linked = fstat(fd, &file) == 0 && file.st_nlink > 1;
    return is_watched(environment) && !is_ours(environment, *folder, fd) ? displace(environment) : ST_OK;
}

status_t environment_check(struct environment *environment) {
    pthread_rwlock_rdlock(&environment->lock);
    SCOPED_FD folder = -1;
    status_t status = environment->ended || !is_watched(environment)
                          ? ST_OK
                          : environment_open_folder(environment, &folder, NULL);
    pthread_rwlock_unlock(&environment->lock);
    return status;
}

void environment_remember_ctime(struct environment *environment, int folder) {
    struct stat file;
    if (fstatat(folder, DATA_FILE, &file, 0) == 0)
        environment->known_ctime = file.st_ctim;
}

status_t environment_check_untouched(struct environment *environment) {
    pthread_rwlock_rdlock(&environment->lock);
    struct timespec known_ctime = environment->known_ctime;
    pthread_rwlock_unlock(&environment->lock);
    struct stat file;
    bool touched =
        known_ctime.tv_sec &&
        fstatat(environment->home->variants, PATH("%s/" DATA_FILE, environment->name), &file, 0) == 0 &&
        (file.st_ctim.tv_sec != known_ctime.tv_sec || file.st_ctim.tv_nsec != known_ctime.tv_nsec);
    return touched ? displace(environment) : ST_OK;
}

bool environment_read_stamp(const struct environment *environment, struct stamp *stamp) {
    SCOPED_FD folder = durable_open_folder(environment->home->variants, environment->name);
    return folder >= 0 && stamp_read(folder, stamp);
}

/* Address space is scarce under `ulimit -v`, so a map is only a quarter larger than it has to be. */
static size_t map_size_for(size_t bytes) {
    return round_up(bytes + bytes / 4 + 1, MAP_STEP);
}

static void on_assertion(MDB_env *lmdb, const char *message) {
    (void)lmdb, (void)message;
    guard_trip();
}

/* LMDB writes to its lock file through a map, which on a full disk is SIGBUS. */
static int allocate_lock_file(int folder, const char *name) {
    SCOPED_FD fd = openat(folder, name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 ? errno : posix_fallocate(fd, 0, 8192);
}

/* LMDB's mutexes and its list of readers lie in that map, where a backup copied over the file would wreck
 * them. So the mapped file has a name only for a moment. The usual one serves on a disk that is full. */
static int open_files(const struct environment *environment, int folder) {
    /* Readahead would fetch 500 KB for a cold record of 400 bytes; readers advise the kernel themselves. */
    unsigned flags = MDB_NOTLS | MDB_NORDAHEAD;
    int result =
        allocate_lock_file(folder, DATA_FILE "-lock") == 0
            ? mdb_env_open(environment->lmdb, PATH(DIRECTORY_DATA "/%s/" DATA_FILE, environment->name),
                           flags | MDB_NOSUBDIR, 0600)
            : mdb_env_open(environment->lmdb, PATH(DIRECTORY_DATA "/%s", environment->name), flags, 0600);
    unlinkat(folder, DATA_FILE "-lock", 0);
    return result;
}

static int open_tables(struct environment *environment, MDB_txn *transaction, unsigned flags,
                       struct totals *totals) {
    TRY_LMDB(mdb_dbi_open(transaction, "records", flags, &environment->table));
    TRY_LMDB(mdb_dbi_open(transaction, "changes", flags, &environment->changes));
    return environment_totals(environment, transaction, totals);
}

/* A `file_size` of 0 creates the files. */
static int open_lmdb(struct environment *environment, int folder, size_t file_size, struct totals *totals) {
    TRY_LMDB(allocate_lock_file(folder, "lock.mdb"));
    TRY_LMDB(mdb_env_create(&environment->lmdb));
    TRY_LMDB(mdb_env_set_mapsize(environment->lmdb, map_size_for(file_size)));
    TRY_LMDB(mdb_env_set_maxdbs(environment->lmdb, 2));
    TRY_LMDB(mdb_env_set_assert(environment->lmdb, on_assertion));
    TRY_LMDB(open_files(environment, folder));
    bool creating = file_size == 0;
    MDB_txn *transaction;
    TRY_LMDB(mdb_txn_begin(environment->lmdb, NULL, creating ? 0 : MDB_RDONLY, &transaction));
    int result = open_tables(environment, transaction, creating ? MDB_CREATE : 0, totals);
    if (result == MDB_SUCCESS)
        return mdb_txn_commit(transaction);
    mdb_txn_abort(transaction);
    return result;
}

struct stamp environment_stamp(const struct environment *environment, const struct totals *totals) {
    struct stamp stamp = {.transaction = totals->transaction,
                          .records = totals->records,
                          .changes = totals->changes,
                          .compact_bytes = totals->compact_bytes};
    int fd = -1;
    MDB_stat pages = {.ms_psize = (unsigned)environment->last.page_size};
    mdb_env_get_fd(environment->lmdb, &fd);
    if (!pages.ms_psize)
        mdb_env_stat(environment->lmdb, &pages);
    stamp_measure(&stamp, fd, pages.ms_psize);
    return stamp;
}

struct opening {
    struct environment *environment;
    int folder, data_fd;
};

static status_t open_and_check(void *context) {
    const struct opening *opening = context;
    struct environment *environment = opening->environment;
    int folder = opening->folder;
    struct stat file;
    if (fstatat(folder, DATA_FILE, &file, 0) != 0)
        return environment_result(environment, errno, "open");
    if (!environment->known_ctime.tv_sec)
        environment->known_ctime = file.st_ctim;
    if (file.st_size == 0)
        return fail(ST_CORRUPT, "its data file is empty");
    struct stamp known = {0};
    bool stamped = stamp_read(folder, &known);
    if (stamped && stamp_mend(&known, opening->data_fd)) {
        environment->damaged = true;
        environment_remember_ctime(environment, folder);
    }
    struct totals totals = {0};
    int result = open_lmdb(environment, folder, (size_t)file.st_size, &totals);
    /* A map that is too large for a file this small comes from a damaged meta page. Where those are sound,
     * memory is really short. */
    if (result == ENOMEM && (size_t)file.st_size < MAP_STEP && stamped &&
        !stamp_matches(&known, opening->data_fd))
        return fail(ST_CORRUPT, "its data file claims an impossible size");
    TRY(environment_result(environment, result, "open"));
    /* LMDB takes a path, which may have come to lead elsewhere. */
    int fd = -1;
    mdb_env_get_fd(environment->lmdb, &fd);
    if (!file_is_at(fd, folder, DATA_FILE))
        return data_directory_displace(environment->home,
                                       data_directory_describe(environment->home, environment->name).text);
    bool is_known = known.compact_bytes && totals.transaction == known.transaction;
    totals.compact_bytes = is_known ? known.compact_bytes : totals.bytes;
    struct stamp found = environment_stamp(environment, &totals);
    /* Such a file's records may be outdated with their checksums intact, so its index may not be used. */
    if (stamped && stamp_contradicts(&known, &found))
        return fail(ST_CORRUPT, "its data file has lost its last commit");
    /* After the first opening, a stamp that is not ours is part of a backup that is being restored. */
    if (!environment->last.page_size && (!stamped || found.transaction > known.transaction))
        stamp_write(folder, &found);
    bool miscounted = found.transaction == known.transaction &&
                      (found.records != known.records || found.changes != known.changes);
    if (miscounted || found.file_size < known.file_size || faccessat(folder, SUSPECT_FILE, F_OK, 0) == 0)
        environment->damaged = true;
    environment->last = found;
    return ST_OK;
}

static status_t ensure_open(struct environment *environment) {
    if (environment->ended)
        return fail(ST_NO_DATASET, "the dataset was flushed");
    if (environment->lmdb)
        return ST_OK;
    SCOPED_FD folder = -1;
    TRY(environment_open_folder(environment, &folder, NULL));
    SCOPED_FD data_fd = openat(folder, DATA_FILE, O_RDWR | O_CLOEXEC);
    status_t status = guard_run(open_and_check, &(struct opening){environment, folder, data_fd});
    environment->is_open = status == ST_OK;
    if (status != ST_OK)
        close_lmdb(environment);
    return status;
}

static status_t create_files(struct environment *environment) {
    int variants = environment->home->variants;
    SCOPED_FD folder = mkdirat(variants, environment->name, 0700) == 0
                           ? durable_open_folder(variants, environment->name)
                           : -1;
    if (folder < 0)
        return environment_result(environment, errno, "create");
    TRY(environment_result(environment, open_lmdb(environment, folder, 0, &(struct totals){0}), "create"));
    TRY(durable_sync(folder, DATA_FILE));
    return durable_sync(folder, ".");
}

status_t environment_create(struct data_directory *home, const char *name) {
    struct environment *environment = environment_new(home, name);
    status_t status = environment ? create_files(environment) : fail_memory();
    environment_free(environment);
    /* Nothing new is damaged: something on its path has gone. */
    return status == ST_CORRUPT ? data_directory_displace(home, data_directory_describe(home, name).text)
                                : status;
}

status_t environment_enter(struct environment *environment) {
    for (;;) {
        pthread_rwlock_rdlock(&environment->lock);
        if (environment->lmdb)
            return ST_OK;
        pthread_rwlock_unlock(&environment->lock);
        pthread_rwlock_wrlock(&environment->lock);
        status_t status = ensure_open(environment);
        pthread_rwlock_unlock(&environment->lock);
        TRY(status);
    }
}

void environment_leave(struct environment *environment) {
    pthread_rwlock_unlock(&environment->lock);
}

status_t environment_grow(struct environment *environment, size_t extra) {
    pthread_rwlock_wrlock(&environment->lock);
    status_t status = ensure_open(environment);
    if (status == ST_OK) {
        MDB_envinfo info;
        mdb_env_info(environment->lmdb, &info);
        int result = mdb_env_set_mapsize(environment->lmdb, map_size_for(info.me_mapsize + extra));
        environment->map_start = 0;
        status = environment_result(environment, result, "grow the map of");
        /* A failed remap leaves LMDB with no map at all. The next use reopens it at its old size. */
        if (status != ST_OK)
            close_lmdb(environment);
    }
    pthread_rwlock_unlock(&environment->lock);
    return status;
}

status_t environment_share(const struct environment *environment, int *fd) {
    *fd = openat(environment->home->variants, PATH("%s/" DATA_FILE, environment->name), O_RDONLY | O_CLOEXEC);
    if (*fd < 0)
        return environment_result(environment, errno, "open");
    fcntl(*fd, F_SETFL, O_NOATIME);
    posix_fadvise(*fd, 0, 0, POSIX_FADV_RANDOM);
    return ST_OK;
}

int environment_count_marks(MDB_txn *transaction, struct mark_counts *counts) {
    MDB_val value;
    int result = mdb_get(transaction, MAIN_DATABASE, MARK_COUNTS_KEY, &value);
    *counts = (struct mark_counts){.are_kept = result == MDB_SUCCESS};
    if (result != MDB_SUCCESS)
        return result == MDB_NOTFOUND ? MDB_SUCCESS : result;
    if (value.mv_size != sizeof counts->of)
        return MDB_CORRUPTED;
    memcpy(counts->of, value.mv_data, sizeof counts->of);
    return MDB_SUCCESS;
}

int environment_totals(const struct environment *environment, MDB_txn *transaction, struct totals *totals) {
    MDB_stat table = {0};
    MDB_stat changes = {0};
    MDB_envinfo info = {0};
    TRY_LMDB(mdb_stat(transaction, environment->table, &table));
    TRY_LMDB(mdb_stat(transaction, environment->changes, &changes));
    mdb_env_info(environment->lmdb, &info);
    *totals = (struct totals){
        .transaction = mdb_txn_id(transaction),
        .records = table.ms_entries,
        .changes = changes.ms_entries,
        .bytes = (table.ms_branch_pages + table.ms_leaf_pages + table.ms_overflow_pages) * table.ms_psize,
        .file_bytes = (info.me_last_pgno + 1) * table.ms_psize,
    };
    TRY_LMDB(environment_count_marks(transaction, &totals->marks));
    if (totals->marks.of[MARK_PUT] + totals->marks.of[MARK_RESULT] &&
        mdb_stat(transaction, MAIN_DATABASE, &table) == MDB_SUCCESS)
        totals->bytes += (table.ms_branch_pages + table.ms_leaf_pages) * table.ms_psize;
    return MDB_SUCCESS;
}

uint64_t environment_saved_bytes(MDB_txn *transaction) {
    MDB_val sum;
    bool is_there = mdb_get(transaction, MAIN_DATABASE, SAVED_BYTES_KEY, &sum) == MDB_SUCCESS &&
                    sum.mv_size == sizeof(uint64_t);
    uint64_t bytes = is_there ? load_le(sum.mv_data, sizeof bytes) : 0;
    bool is_possible = bytes < 1ULL << 60;
    return is_possible ? bytes : 0;
}
