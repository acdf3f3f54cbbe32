#include "salvage.h"

#include "environment_private.h"
#include "record.h"
#include "snapshot.h"

struct salvage {
    uint64_t seed;
    bool backward;
    struct buffer position;
    struct buffer records;
    size_t intact_size; /* of `records`, as a fault may leave part of one more */
};

static status_t read_chunk(struct snapshot *snapshot, void *context) {
    struct salvage *salvage = context;
    snapshot->backward = salvage->backward;
    while (salvage->intact_size < BATCH_BYTES) {
        struct stored stored;
        TRY(snapshot_next(snapshot, buffer_slice(&salvage->position), &stored));
        salvage->position.size = 0;
        buffer_append(&salvage->position, stored.position.data, stored.position.size);
        snapshot_prefetch(&stored);
        struct record record;
        if (record_open(stored.record, salvage->seed, &record))
            buffer_append(&salvage->records, record.start, record_size(&record));
        TRY(buffer_status(&salvage->position));
        TRY(buffer_status(&salvage->records));
        salvage->intact_size = salvage->records.size;
    }
    return ST_OK;
}

static status_t write_chunk(struct environment *to, struct slice records, struct totals *totals) {
    struct buffer edits = {0};
    for (struct record record; record_locate(records, &record);
         records = slice_after(records, record_size(&record)))
        buffer_append(&edits, &(struct edit){.key = record.key, .record = record_bytes(&record)},
                      sizeof(struct edit));
    status_t status = buffer_status(&edits);
    if (status == ST_OK)
        status = environment_commit(
            to, &(struct edit_list){(struct edit *)edits.data, edits.size / sizeof(struct edit), NULL},
            totals);
    buffer_fini(&edits);
    return status;
}

/* ST_MISS once it has reached the other end. */
static status_t copy_run(struct environment *from, struct environment *to, struct salvage *salvage,
                         struct totals *totals) {
    salvage->position.size = 0;
    for (status_t walked = ST_OK;;) {
        if (walked != ST_OK)
            return walked;
        salvage->records.size = salvage->intact_size = 0;
        walked = snapshot_run(from, read_chunk, salvage);
        status_t written = write_chunk(to, slice_of(salvage->records.data, salvage->intact_size), totals);
        TRY(written == ST_CORRUPT ? ST_IO : written);
    }
}

status_t salvage_copy(struct environment *from, struct environment *to, uint64_t seed,
                      struct totals *totals) {
    struct salvage salvage = {.seed = seed};
    /* The damage may have been to the lock file, or to a map that a new one will not have. */
    environment_close(from);
    status_t status = copy_run(from, to, &salvage, totals);
    salvage.backward = true;
    if (status == ST_CORRUPT)
        status = copy_run(from, to, &salvage, totals);
    buffer_fini(&salvage.position);
    buffer_fini(&salvage.records);
    return status == ST_MISS || status == ST_CORRUPT ? ST_OK : status;
}
