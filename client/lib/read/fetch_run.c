#include "fetch_run.h"

#include "read_through.h"
#include "refresh.h"

/* ---- Which hint table a handle reads through, as its generations and its daemons come and go ---- */

static uint64_t dataset_epoch(const pc_dataset *dataset) {
    const struct tracker *tracker = dataset->tracker;
    return tracker ? tracker->epoch : 0;
}

/* A table of another origin is of a directory that the path no longer names, or of records that this job no
 * longer expects. */
static uint64_t table_origin(const pc_dataset *dataset) {
    return directory_id_glance(&dataset->cache->watched, &dataset->cache->endpoint) + dataset_epoch(dataset);
}

static status_t ask_for_table(pc_dataset *dataset, enum effort effort, struct direct **direct) {
    SCOPED_CALL call = {.request = {.op = OP_OPEN, .direct = true}, .effort = effort};
    uint64_t epoch = dataset_epoch(dataset);
    status_t status = dataset_call(dataset, &call);
    *direct = status == ST_OK ? direct_new(&call.answer) : NULL;
    if (*direct) {
        (*direct)->origin += epoch;
        (*direct)->references++;
        process_lock();
        struct direct *replaced = dataset->direct;
        dataset->direct = *direct;
        dataset->direct_has_copies = (*direct)->table->copies_size != 0;
        process_unlock();
        direct_release(replaced);
    }
    return status == ST_NO_DATASET ? ST_OK : status;
}

status_t dataset_table_acquire(pc_dataset *dataset, enum effort effort, struct direct **direct) {
    struct direct *dead = NULL;
    struct tracker *tracker;
    TRY(dataset->is_shared ? tracker_open(dataset, effort, &tracker) : ST_OK);
    uint64_t origin = table_origin(dataset);
    process_lock();
    if (dataset->direct && (!hint_table_live(dataset->direct->table) || dataset->direct->origin != origin)) {
        dead = dataset->direct;
        dataset->direct = NULL;
    }
    *direct = dataset->direct;
    if (*direct)
        (*direct)->references++;
    process_unlock();
    if (*direct)
        return ST_OK;
    direct_release(dead);
    return atomic_exchange(&dataset->direct_worth_asking, false) || dead
               ? ask_for_table(dataset, effort, direct)
               : ST_OK;
}

/* ---- Fetching ---- */

status_t fetch_directly(struct fetch *fetch) {
    pc_dataset *dataset = fetch->dataset;
    struct direct *direct;
    TRY(dataset_attach(dataset, fetch->effort));
    TRY(dataset_table_acquire(dataset, fetch->effort, &direct));
    if (!direct)
        return ST_OK;
    status_t status = ST_OK;
    struct direct_reader reader = {
        .direct = direct, .identity = &dataset->identity, .wants_payloads = fetch->part == PART_WHOLE};
    for (size_t i = 0; i < fetch->count && status == ST_OK; i++) {
        reader.ahead = fetch->queries + i + 1;
        reader.ahead_count = fetch->count - i - 1;
        pc_record *record = direct_read(&reader, fetch->queries[i], fetch->part, fetch->blocks);
        if (record) {
            status = fetch_accept(fetch, i, record);
            fetch->generation = direct->generation;
            fetch->direct_hits++;
        }
    }
    direct_release(direct);
    return status;
}

pc_record *fetch_copy(pc_dataset *dataset, pc_query query) {
    if (!dataset->direct_has_copies || (dataset->is_shared && tracker_is_due(dataset->tracker)))
        return NULL;
    pc_record *record = direct_read_copy(&dataset->direct, table_origin(dataset), &dataset->identity, query);
    if (record && record_decode(&record, NULL) == ST_OK)
        return record;
    pc_record_free(record);
    return NULL;
}

static status_t fetch_locally(struct fetch *fetch) {
    status_t status = fetch->dataset->passes_over_daemon ? ST_NO_DATASET : fetch_directly(fetch);
    if (status == ST_OK)
        status = fetch_from_daemon(fetch, dataset_call);
    return status == ST_NO_DATASET ? fetch_miss_all(fetch) : status;
}

static status_t fetch_anywhere(struct fetch *fetch) {
    pc_dataset *dataset = fetch->dataset;
    enum effort effort = dataset_effort(dataset, fetch->effort);
    status_t status = dataset_attach(dataset, effort);
    if (status != ST_OK)
        return status == ST_NO_DATASET ? fetch_miss_all(fetch) : status;
    TRY(dataset_open(dataset, effort));
    TRY(fetch_locally(fetch));
    return fetch->direct_hits == fetch->count ? ST_OK : read_through(fetch);
}

status_t fetch_run_uncounted(struct fetch *fetch) {
    fetch_begin(fetch);
    status_t status = fetch->dataset->is_shared ? fetch_anywhere(fetch) : fetch_locally(fetch);
    if (status == ST_OK)
        return ST_OK;
    fetch_end(fetch, status);
    bool one_key = fetch->count == 1 && status != ST_BAD_ARGUMENT;
    return dataset_blame(fetch->dataset, one_key ? slice_of_bytes(fetch->queries[0].key) : NO_SLICE, status);
}

status_t fetch_run(struct fetch *fetch) {
    TRY(fetch_run_uncounted(fetch));
    fetch_end(fetch, ST_OK);
    return ST_OK;
}
