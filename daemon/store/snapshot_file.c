#include "snapshot_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "environment_private.h"
#include "files.h"
#include "log.h"
#include "read_txn.h"
#include "record.h"
#include "text.h"

struct writing {
    struct snapshot_file *file;
    struct buffer unwritten;
};

static status_t write_bytes(const struct snapshot_file *file, struct slice bytes) {
    return file_write_all(file->fd, bytes)
               ? ST_OK
               : fail_errno("cannot make the temporary copy that an export needs");
}

static status_t write_records(struct read_txn *txn, void *context) {
    struct writing *writing = context;
    struct snapshot_file *file = writing->file;
    status_t status;
    for (struct stored stored; (status = read_txn_next(txn, NO_SLICE, &stored)) == ST_OK; file->count++) {
        if (file->is_unwanted(file))
            return fail(ST_INTERRUPTED, "the copy was given up");
        read_txn_prefetch(&stored);
        struct record record;
        if (!record_open(stored.record, file->seed, &record))
            return fail(ST_BAD_VALUE, "key %s fails its checksum; run `phonocache verify --repair` first",
                        QUOTE(stored.position));
        if (writing->unwritten.size + record_size(&record) > MIB) {
            TRY(write_bytes(file, buffer_slice(&writing->unwritten)));
            writing->unwritten.size = 0;
        }
        file->format = (unsigned)larger(file->format, record_format(&record));
        if (record_size(&record) > MIB)
            TRY(write_bytes(file, record_bytes(&record)));
        else
            buffer_append(&writing->unwritten, record.start, record_size(&record));
        TRY(buffer_status(&writing->unwritten));
    }
    if (status == ST_MISS && file->count != txn->totals.records)
        return fail(ST_CORRUPT, "its data file has lost track of records");
    return status == ST_MISS ? write_bytes(file, buffer_slice(&writing->unwritten)) : status;
}

/* The map cannot grow during a transaction, and a writer that needs it to would hold up all others. */
static status_t make_room_for_writers(struct environment *environment) {
    MDB_envinfo info;
    MDB_stat pages;
    TRY(environment_enter(environment));
    mdb_env_info(environment->lmdb, &info);
    mdb_env_stat(environment->lmdb, &pages);
    environment_leave(environment);
    size_t wanted = 2 * info.me_last_pgno * pages.ms_psize + 64 * MIB;
    return info.me_mapsize < wanted ? environment_grow(environment, wanted - info.me_mapsize) : ST_OK;
}

status_t snapshot_file_write(struct snapshot_file *file) {
    int folder = file->environment->home->variants;
    unlinkat(folder, "dump", 0);
    file->fd = openat(folder, "dump", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    file->read_only_fd = file->fd < 0 ? -1 : openat(folder, "dump", O_RDONLY | O_CLOEXEC);
    status_t status =
        file->read_only_fd < 0 ? fail_errno("cannot create the temporary copy that an export needs") : ST_OK;
    unlinkat(folder, "dump", 0);
    TRY(status);
    if (make_room_for_writers(file->environment) == ST_NO_MEMORY)
        log_line(LOG_WARNING, "writes may have to wait for an export: %s", failure_text());
    struct writing writing = {.file = file};
    status = read_txn_run(file->environment, write_records, &writing);
    buffer_fini(&writing.unwritten);
    return status;
}

void snapshot_file_remove(struct snapshot_file *file) {
    if (file->fd >= 0 && ftruncate(file->fd, 0) != 0)
        log_line(LOG_WARNING, "cannot empty the copy for an export: %m");
    descriptor_close(&file->read_only_fd);
    descriptor_close(&file->fd);
}
