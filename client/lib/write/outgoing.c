#include "outgoing.h"

#include "background.h"
#include "coding.h"
#include "encode.h"
#include "refresh.h"
#include "value_checks.h"

status_t outgoing_encode(pc_dataset *dataset, struct buffer *out, pc_query query, struct slice trace,
                         const pc_value *value, bool *rounded) {
    size_t start = out->size;
    status_t status = record_encode(out, query, trace, value, outgoing_limit(dataset));
    if (status == ST_OK && ((status = usefulness_check(value, &dataset->options)) != ST_OK ||
                            (status = rounding_check(value, tolerance_of(dataset))) != ST_OK))
        out->size = start;
    bool moved = status == ST_OK && coding_round(out->data + start, tolerance_of(dataset));
    if (rounded)
        *rounded = moved;
    return dataset_blame(dataset, status == ST_BAD_ARGUMENT ? NO_SLICE : slice_of_bytes(query.key), status);
}

status_t outgoing_compress(const pc_dataset *dataset, struct buffer *out, size_t start) {
    const json_t *tolerance = tolerance_of(dataset);
    status_t status = dataset->options.compress || tolerance ? coding_compress(out, start, tolerance) : ST_OK;
    if (status != ST_OK)
        out->size = start;
    return status;
}

struct entry {
    struct slice key, record;
};

/* Of two records with one key, the later stays later. */
static int compare_entries(const void *first, const void *second) {
    const struct entry *a = first;
    const struct entry *b = second;
    int order = slice_compare(a->key, b->key);
    return order ? order : (a->record.data > b->record.data) - (a->record.data < b->record.data);
}

/* Without memory for that, the order stays. */
static void sort_records(pc_batch *batch) {
    struct entry *entries = malloc(batch->count * sizeof *entries);
    if (!entries)
        return;
    struct slice rest = buffer_slice(&batch->records);
    size_t count = 0;
    for (struct record record; record_locate(rest, &record); rest = slice_after(rest, record_size(&record)))
        entries[count++] = (struct entry){record.key, record_bytes(&record)};
    qsort(entries, count, sizeof *entries, compare_entries);
    struct buffer sorted = {0};
    uint8_t *to = buffer_extend(&sorted, batch->records.size);
    for (size_t i = 0; to && i < count; i++)
        to = slice_copy(to, entries[i].record);
    if (to) {
        buffer_fini(&batch->records);
        batch->records = sorted;
    }
    free(entries);
}

/* Seals and sends as many of the first records as make one request. */
static status_t commit_some(pc_batch *batch) {
    pc_dataset *dataset = batch->dataset;
    size_t size = 0;
    size_t count = 0;
    struct record record = {0};
    for (; count < smaller(batch->count, MAX_BATCH) && size < BATCH_BYTES;
         count++, size += record_size(&record)) {
        record_seal(batch->records.data + size, dataset->identity.seed);
        record_locate(slice_after(buffer_slice(&batch->records), size), &record);
    }
    double seconds = batch->seconds * (double)count / (double)batch->count;
    SCOPED_CALL call = {.request = {.op = OP_PUT,
                                    .micros = (uint64_t)(seconds * 1e6),
                                    .recomputable = seconds > 0,
                                    .attachment = slice_of(batch->records.data, size)}};
    TRY(dataset_call_to_store(dataset, &call));
    if (dataset->is_shared && call.request.recomputable && !dataset->options.draft)
        background_wake(dataset->tracker);
    buffer_consume(&batch->records, size);
    batch->count -= count;
    batch->seconds = batch->count ? batch->seconds - seconds : 0;
    return ST_OK;
}

status_t batch_store(pc_batch *batch) {
    status_t status = batch->count ? dataset_attach_to_store(batch->dataset, EFFORT_PERSIST) : ST_OK;
    if (batch->count > MAX_BATCH)
        sort_records(batch);
    while (status == ST_OK && batch->count)
        status = commit_some(batch);
    struct record only = {0};
    if (batch->count == 1)
        record_locate(buffer_slice(&batch->records), &only);
    return dataset_blame(batch->dataset, only.key, status);
}
