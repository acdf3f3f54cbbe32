/* The index is followed first. If that misses records, the file's bytes are searched for the rest, provided
 * that outdated ones can be told. Otherwise the index is followed again, from its other end. */
#include "salvage.h"

#include <stdlib.h>
#include <unistd.h>

#include "carve.h"
#include "changes.h"
#include "marks.h"
#include "record.h"

struct salvage {
    struct salvage_order *order;
    bool backward;
    bool changes_known; /* the table of changes is whole */
    uint64_t expected;
    struct buffer position;
    struct buffer records;
    size_t intact_size; /* of `records`, as a fault may leave part of one more */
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
    struct buffer edits = {0};
    for (struct record record; record_locate(rest, &record); rest = slice_after(rest, record_size(&record)))
        buffer_append(
            &edits,
            &(struct edit){.key = record.key, .record = record_bytes(&record), .unless_present = true},
            sizeof(struct edit));
    struct edit_list list = {(struct edit *)edits.data, .count = edits.size / sizeof(struct edit)};
    status_t status = buffer_status(&edits);
    if (status == ST_OK)
        status = environment_append(order->to, &list, &order->totals);
    buffer_fini(&edits);
    salvage->records.size = salvage->intact_size = 0;
    return status == ST_CORRUPT ? ST_IO : status;
}

static status_t read_chunk(struct read_txn *txn, void *context) {
    struct salvage *salvage = context;
    txn->backward = salvage->backward;
    /* If the damage is in that table, it is not in the index. */
    if (!salvage->changes_known)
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
        /* Under a damaged key it has not been vouched for. */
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

static status_t vouch(struct read_txn *txn, void *context) {
    const struct record *record = context;
    uint8_t room[STORED_KEY_SIZE];
    return changes_vouch(txn, stored_key(record->key, room), record_bytes(record));
}

static status_t take_found(void *context, const struct record *record) {
    struct salvage *salvage = context;
    status_t status =
        salvage->changes_known ? read_txn_run(salvage->order->from, vouch, (void *)record) : ST_OK;
    if (status != ST_OK)
        return status == ST_CORRUPT ? ST_OK : status;
    TRY(keep(salvage, record));
    return salvage->intact_size < BATCH_BYTES ? ST_OK : write_kept(salvage);
}

static status_t search_file(struct salvage *salvage) {
    int fd;
    status_t status = environment_share(salvage->order->from, &fd);
    if (status != ST_OK)
        return status == ST_CORRUPT ? ST_OK : status;
    status = carve_records(fd, salvage->order->seed, take_found, salvage);
    close(fd);
    return status == ST_OK ? write_kept(salvage) : status;
}

static status_t copy(struct salvage *salvage) {
    struct environment *from = salvage->order->from;
    /* The damage may have been to the lock file, or to a map that a new one will not have. */
    environment_close(from);
    struct stamp stamp = {0};
    bool stamped = environment_read_stamp(from, &stamp);
    salvage->expected = stamp.records;
    status_t status = read_txn_run(from, changes_check, NULL);
    if (status != ST_OK && status != ST_CORRUPT)
        return status;
    salvage->changes_known = status == ST_OK;
    TRY(follow_index(salvage, false));
    if (salvage->order->totals.records >= salvage->expected)
        return ST_OK;
    bool can_tell_outdated = salvage->changes_known || (stamped && stamp.changes == 0);
    return can_tell_outdated ? search_file(salvage) : follow_index(salvage, true);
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
    struct salvage salvage = {.order = order};
    status_t status = copy(&salvage);
    buffer_fini(&salvage.position);
    buffer_fini(&salvage.records);
    return status == ST_OK ? copy_marks(order) : status;
}
