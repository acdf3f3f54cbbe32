/* The public calls that store and delete. */
#include <stdlib.h>

#include "background.h"
#include "batch.h"
#include "decode.h"
#include "encode.h"
#include "following.h"
#include "inventory.h"
#include "outgoing.h"

/* The longest keys still fit one message. */
enum { KEYS_PER_DELETE = 512 };

/* LMDB rewrites each page that a commit touches, so small records in random order cost a page each, in time
 * and in free space. A batch therefore gathers several requests' worth of them, and sends them in the order
 * of keys. */
#define SORTED_BYTES (16 * MIB)

pc_status pc_batch_new(pc_dataset *dataset, pc_batch **batch) {
    *batch = calloc(1, sizeof **batch);
    if (!*batch)
        return fail_memory();
    (*batch)->dataset = dataset;
    return ST_OK;
}

void pc_batch_free(pc_batch *batch) {
    if (!batch)
        return;
    sendings_free(batch->sendings);
    buffer_fini(&batch->records);
    free(batch);
}

/* `before` is NULL, or the same value as it was stored before. Its blocks are kept, as the value's digest
 * follows from them. */
static status_t add(pc_batch *batch, pc_query query, struct slice trace, const pc_value *value,
                    const struct record *before) {
    pc_dataset *dataset = batch->dataset;
    struct buffer *records = &batch->records;
    size_t start = records->size;
    bool rounded;
    /* Only its config tells whether the variant of "name@3fa2" has a tolerance. */
    if (dataset->prefix[0])
        TRY(dataset_blame(dataset, NO_SLICE, dataset_attach_to_store(dataset, EFFORT_PERSIST)));
    TRY(outgoing_encode(dataset, records, query, trace, value, &rounded));
    bool is_kept = before && !rounded && record_size(before) <= records->size - start;
    if (is_kept)
        records->size = (size_t)(slice_copy(records->data + start, record_bytes(before)) - records->data);
    if (!is_kept || !before->is_coded)
        TRY(outgoing_compress(dataset, records, start));
    batch->count++;
    return ST_OK;
}

pc_status pc_batch_add(pc_batch *batch, pc_query query, const pc_value *value) {
    return add(batch, query, NO_SLICE, value, NULL);
}

status_t batch_add_traced(pc_batch *batch, pc_query query, struct slice trace, const pc_value *value) {
    return add(batch, query, trace, value, NULL);
}

pc_status pc_batch_add_entry(pc_batch *batch, pc_bytes entry) {
    struct record layout;
    if (!record_open(slice_of_bytes(entry), RECORD_NO_SEED, &layout))
        return fail(ST_CORRUPT, "the bytes are no packed entry, or fail their checksum");
    TRY(dataset_blame(batch->dataset, layout.key,
                      record_check_size(record_value_size(&layout), outgoing_limit(batch->dataset))));
    /* The value of a plain one points into the caller's bytes. */
    pc_record *record = record_new(0);
    if (!record)
        return fail_memory();
    record->layout = layout;
    status_t status = dataset_blame(batch->dataset, layout.key, record_decode(&record, NULL));
    if (status == ST_OK)
        status = add(batch,
                     (pc_query){bytes_of_slice(layout.key),
                                layout.source.size ? (const pc_source *)layout.source.data : NULL},
                     layout.trace, &record->value, layout.halvings ? NULL : &layout);
    pc_record_free(record);
    return status;
}

void pc_batch_add_time(pc_batch *batch, double seconds) {
    batch->seconds += seconds > 0 && seconds < 1e6 ? seconds : 0;
}

bool pc_batch_full(const pc_batch *batch) {
    return batch->records.size >= (batch->count > MAX_BATCH ? SORTED_BYTES : BATCH_BYTES);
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
    struct call call = {.request = {.op = OP_PUT,
                                    .micros = (uint64_t)(seconds * 1e6),
                                    .recomputable = seconds > 0,
                                    .attachment = slice_of(batch->records.data, size)}};
    TRY(outgoing_send(dataset, NULL, &call));
    if (dataset->is_shared && call.request.recomputable && !dataset->options.draft)
        background_wake(dataset->link);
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

pc_status pc_batch_commit(pc_batch *batch) {
    TRY(sendings_await(batch));
    return batch_store(batch);
}

pc_status pc_put(pc_dataset *dataset, pc_query query, const pc_value *value) {
    pc_batch batch = {.dataset = dataset};
    status_t status = pc_batch_add(&batch, query, value);
    if (status == ST_OK)
        status = pc_batch_commit(&batch);
    buffer_fini(&batch.records);
    return status;
}

static status_t delete_some(pc_dataset *dataset, const pc_bytes *keys, size_t count, bool *found) {
    struct slice slices[KEYS_PER_DELETE];
    for (size_t i = 0; i < count; i++)
        slices[i] = slice_of_bytes(keys[i]);
    struct call call = {.request = {.op = OP_DELETE, .keys = {slices, count}}};
    TRY(dataset_call(dataset, &call));
    struct slice outcomes = call_reply(&call)->outcomes;
    /* After a lost reply, the first attempt may be why the key is gone. */
    for (size_t i = 0; found && i < smaller(count, outcomes.size); i++)
        found[i] = outcomes.data[i] == OUTCOME_HIT || call.repeated;
    if (outcomes.size && memchr(outcomes.data, OUTCOME_HIT, outcomes.size))
        inventory_warn_of_deletion(dataset, keys, count);
    answer_fini(&call.answer);
    return ST_OK;
}

pc_status pc_delete(pc_dataset *dataset, const pc_bytes *keys, size_t count, bool *found) {
    for (size_t i = 0; i < count; i++) {
        TRY(dataset_blame(dataset, NO_SLICE, record_check_key(slice_of_bytes(keys[i]))));
        if (found)
            found[i] = false;
    }
    status_t status = dataset_attach(dataset, EFFORT_PERSIST);
    for (size_t done = 0; status == ST_OK && done < count; done += KEYS_PER_DELETE)
        status = delete_some(dataset, keys + done, smaller(count - done, KEYS_PER_DELETE),
                             found ? found + done : NULL);
    return dataset_blame(dataset, count == 1 ? slice_of_bytes(keys[0]) : NO_SLICE,
                         status == ST_NO_DATASET ? ST_OK : status);
}
