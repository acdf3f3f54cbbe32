/* The index is followed first. If that misses records, the file's bytes are searched for the rest, provided
 * that outdated ones can be told. Otherwise the index is followed again, from its other end. */
#include "salvage.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "marks.h"
#include "overwrites.h"
#include "record.h"

#define WINDOW_SIZE MIB

struct salvage {
    struct salvage_order *order;
    bool backward;
    bool overwrites_known; /* the table of changes is whole */
    uint64_t expected;
    struct buffer position;
    struct buffer records;
    size_t intact_size; /* of `records`, as a fault may leave part of one more */
    int data_fd;        /* for carve_file() */
    uint64_t file_size;
};

static status_t keep(struct salvage *salvage, const struct record *record) {
    buffer_append(&salvage->records, record->start, record_size(record));
    TRY(buffer_status(&salvage->records));
    salvage->intact_size = salvage->records.size;
    return ST_OK;
}

static status_t write_kept(struct salvage *salvage) {
    struct salvage_order *order = salvage->order;
    if (*order->unwanted)
        return fail(ST_INTERRUPTED, "the copy was given up");
    if (data_directory_space(order->to->home).free < order->leaves_free + salvage->intact_size)
        return fail(ST_FULL, "the disk has no room for a second copy");
    struct slice rest = slice_of(salvage->records.data, salvage->intact_size);
    SCOPED_BUFFER edits = {0};
    for (struct record record; record_locate(rest, &record); rest = slice_after(rest, record_size(&record)))
        buffer_append(
            &edits,
            &(struct edit){.key = record.key, .record = record_bytes(&record), .unless_present = true},
            sizeof(struct edit));
    struct edit_list list = {(struct edit *)edits.data, .count = edits.size / sizeof(struct edit)};
    TRY(buffer_status(&edits));
    status_t status = environment_append(order->to, &list, &order->totals);
    salvage->records.size = salvage->intact_size = 0;
    return status == ST_CORRUPT ? ST_IO : status;
}

static status_t read_chunk(struct read_txn *txn, void *context) {
    struct salvage *salvage = context;
    txn->backward = salvage->backward;
    /* If the damage is in that table, it is not in the index. */
    if (!salvage->overwrites_known)
        txn->totals.changes = 0;
    salvage->expected = larger(salvage->expected, txn->totals.records);
    while (salvage->intact_size < BATCH_BYTES) {
        struct stored stored;
        TRY(read_txn_next(txn, buffer_slice(&salvage->position), &stored));
        salvage->position.size = 0;
        buffer_append(&salvage->position, stored.position.data, stored.position.size);
        TRY(buffer_status(&salvage->position));
        read_txn_prefetch(&stored);
        struct record record;
        uint8_t room[STORED_KEY_SIZE];
        /* Under a damaged key it has not been checked for being current. */
        if (record_open(stored.record, salvage->order->seed, &record) &&
            slice_equal(slice_of_val(stored_key(record.key, room)), stored.position))
            TRY(keep(salvage, &record));
    }
    return ST_OK;
}

static status_t follow_index(struct salvage *salvage, bool backward) {
    salvage->backward = backward;
    salvage->position.size = 0;
    status_t walked;
    do {
        walked = read_txn_run(salvage->order->from, read_chunk, salvage);
        TRY(write_kept(salvage));
    } while (walked == ST_OK);
    return walked == ST_MISS || walked == ST_CORRUPT ? ST_OK : walked;
}

static status_t check_current(struct read_txn *txn, void *context) {
    const struct record *record = context;
    uint8_t room[STORED_KEY_SIZE];
    return read_txn_check_current(txn, slice_of_val(stored_key(record->key, room)), record_bytes(record));
}

static status_t keep_if_current(struct salvage *salvage, const struct record *record) {
    status_t status =
        salvage->overwrites_known ? read_txn_run(salvage->order->from, check_current, (void *)record) : ST_OK;
    if (status != ST_OK)
        return status == ST_CORRUPT ? ST_OK : status;
    TRY(keep(salvage, record));
    return salvage->intact_size < BATCH_BYTES ? ST_OK : write_kept(salvage);
}

/* Sets `*next` to where the search goes on. `seen` is what has been read from `offset` on. */
static status_t carve_at(struct salvage *salvage, uint64_t offset, struct slice seen, uint64_t *next) {
    struct record record;
    *next = offset + 1;
    if (!record_locate(seen, &record) || record_size(&record) > salvage->file_size - offset)
        return ST_OK;
    size_t size = record_size(&record);
    SCOPED_BUFFER whole = {0};
    if (size > seen.size && !buffer_extend(&whole, size))
        return fail_memory();
    if (whole.size && file_read_at(salvage->data_fd, whole.data, size, offset))
        seen = buffer_slice(&whole);
    if (!record_open(seen, salvage->order->seed, &record))
        return ST_OK;
    *next = offset + size;
    return keep_if_current(salvage, &record);
}

/* Tries each place that starts in the window, and moves `*offset` past them. */
static status_t carve_window(struct salvage *salvage, uint8_t *window, uint64_t *offset) {
    uint64_t start = *offset;
    size_t size = smaller(WINDOW_SIZE + RECORD_PREFIX_SIZE, salvage->file_size - start);
    bool readable = file_read_at(salvage->data_fd, window, size, start);
    while (readable && *offset < start + smaller(size, WINDOW_SIZE)) {
        const uint8_t *at =
            memmem(window + (*offset - start), size - (*offset - start), RECORD_MAGIC, strlen(RECORD_MAGIC));
        if (!at || (size_t)(at - window) >= WINDOW_SIZE)
            break;
        size_t skipped = (size_t)(at - window);
        TRY(carve_at(salvage, start + skipped, slice_of(at, size - skipped), offset));
    }
    *offset = larger(*offset, start + WINDOW_SIZE);
    return ST_OK;
}

/* Finds records without the index, by their magic and their checksums. */
static status_t carve_file(struct salvage *salvage) {
    status_t status = environment_share(salvage->order->from, &salvage->data_fd);
    if (status != ST_OK)
        return status == ST_CORRUPT ? ST_OK : status;
    struct stat file;
    if (fstat(salvage->data_fd, &file) != 0)
        return fail_errno("cannot search a damaged file");
    salvage->file_size = (uint64_t)file.st_size;
    SCOPED_BUFFER window = {0};
    if (!buffer_extend(&window, WINDOW_SIZE + RECORD_PREFIX_SIZE))
        return fail_memory();
    for (uint64_t offset = 0; offset < salvage->file_size;)
        TRY(carve_window(salvage, window.data, &offset));
    return write_kept(salvage);
}

static status_t check_overwrites(struct read_txn *txn, void *unused) {
    (void)unused;
    return overwrites_check_all(txn->environment, txn->transaction, &txn->cursor, txn->totals.changes);
}

static status_t copy(struct salvage *salvage) {
    struct environment *from = salvage->order->from;
    /* The damage may have been to the lock file, or to a map that a new one will not have. */
    environment_close(from);
    struct stamp stamp = {0};
    bool stamped = environment_read_stamp(from, &stamp);
    salvage->expected = stamp.records;
    status_t status = read_txn_run(from, check_overwrites, NULL);
    if (status != ST_OK && status != ST_CORRUPT)
        return status;
    salvage->overwrites_known = status == ST_OK;
    TRY(follow_index(salvage, false));
    if (salvage->order->totals.records >= salvage->expected)
        return ST_OK;
    bool can_tell_outdated = salvage->overwrites_known || (stamped && stamp.changes == 0);
    return can_tell_outdated ? carve_file(salvage) : follow_index(salvage, true);
}

struct mark_chunk {
    enum mark_kind kind;
    size_t count;
    uint8_t positions[MAX_BATCH][STORED_KEY_SIZE];
    struct edit edits[MAX_BATCH];
};

/* Goes on behind the last of the chunk before. */
static status_t read_marks(struct read_txn *txn, void *context) {
    struct mark_chunk *chunk = context;
    struct marked marked = {.position = chunk->count ? chunk->edits[chunk->count - 1].key : NO_SLICE};
    for (chunk->count = 0; chunk->count < COUNT_OF(chunk->edits); chunk->count++) {
        TRY(marks_next(txn, chunk->kind, marked.position, &marked));
        slice_copy(chunk->positions[chunk->count], marked.position);
        chunk->edits[chunk->count] = (struct edit){
            EDIT_MARK, slice_of(chunk->positions[chunk->count], marked.position.size), .mark = marked.mark};
    }
    return ST_OK;
}

/* All or none. That of a put whose record is lost stays too, so that no older value passes for it. */
static status_t copy_marks(struct salvage_order *order) {
    status_t status = read_txn_run(order->from, marks_check, NULL);
    if (status != ST_OK)
        return status == ST_MISS || status == ST_CORRUPT ? ST_OK : status;
    struct mark_chunk *chunk = malloc(sizeof *chunk);
    if (!chunk)
        return fail_memory();
    for (chunk->kind = MARK_PUT, chunk->count = 0; chunk->kind < MARK_KINDS && status == ST_OK;) {
        status_t walked = *order->unwanted ? fail(ST_INTERRUPTED, "the copy was given up")
                                           : read_txn_run(order->from, read_marks, chunk);
        struct edit_list list = {chunk->edits, chunk->count, .keeps_marks = true};
        status = walked == ST_OK || walked == ST_MISS ? environment_append(order->to, &list, &order->totals)
                                                      : walked;
        if (walked == ST_MISS) {
            chunk->kind++;
            chunk->count = 0;
        }
    }
    free(chunk);
    return status == ST_CORRUPT ? ST_IO : status;
}

status_t salvage_copy(struct salvage_order *order) {
    struct salvage salvage = {.order = order, .data_fd = -1};
    status_t status = copy(&salvage);
    descriptor_close(&salvage.data_fd);
    buffer_fini(&salvage.position);
    buffer_fini(&salvage.records);
    return status == ST_OK ? copy_marks(order) : status;
}
