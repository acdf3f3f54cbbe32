/* The public calls that store, delete and annotate. */
#include <stdlib.h>

#include "decode.h"
#include "encode.h"
#include "outgoing.h"
#include "refresh.h"
#include "text.h"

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
    SCOPED_RECORD *record = record_new(0);
    if (!record)
        return fail_memory();
    record->layout = layout;
    TRY(dataset_blame(batch->dataset, layout.key, record_decode(&record, NULL)));
    return add(batch,
               (pc_query){bytes_of_slice(layout.key),
                          layout.source.size ? (const pc_source *)layout.source.data : NULL},
               layout.trace, &record->value, layout.halvings ? NULL : &layout);
}

void pc_batch_add_time(pc_batch *batch, double seconds) {
    batch->seconds += seconds > 0 && seconds < 1e6 ? seconds : 0;
}

bool pc_batch_full(const pc_batch *batch) {
    return batch->records.size >= (batch->count > MAX_BATCH ? SORTED_BYTES : BATCH_BYTES);
}

pc_status pc_put(pc_dataset *dataset, pc_query query, const pc_value *value) {
    pc_batch batch = {.dataset = dataset};
    status_t status = pc_batch_add(&batch, query, value);
    if (status == ST_OK)
        status = batch_store(&batch);
    buffer_fini(&batch.records);
    return status;
}

/* Whoever deletes a record expects it to be gone, and has to be told if the remote's will show instead. */
static void warn_if_published(pc_dataset *dataset, const pc_bytes *keys, size_t count) {
    struct tracker *tracker = dataset->tracker;
    if (!dataset->is_shared || !tracker || !count || tracker->warned_deletion || dataset->removes_everywhere)
        return;
    struct remote remote = tracker_remote(tracker, EFFORT_OPTIONAL);
    SCOPED_SNAPSHOT *snapshot = tracker_snapshot(tracker);
    struct found found = {0};
    size_t i = 0;
    while (snapshot && i < count && !found.at.size &&
           tracker_find(tracker, &remote, snapshot, &(pc_query){.key = keys[i]}, 1, &found, NULL) == ST_OK)
        i++;
    if (found.at.size && !atomic_exchange(&tracker->warned_deletion, true))
        cache_log(dataset->cache,
                  "dataset %s: the remote has key %s too, so reads will still find it; `phonocache flush "
                  "--everywhere NAME KEY` drops it there",
                  QUOTE_TEXT(dataset->name), QUOTE(slice_of_bytes(keys[i - 1])));
}

static status_t delete_some(pc_dataset *dataset, const pc_bytes *keys, size_t count, bool *found) {
    struct slice slices[KEYS_AT_ONCE];
    for (size_t i = 0; i < count; i++)
        slices[i] = slice_of_bytes(keys[i]);
    SCOPED_CALL call = {.request = {.op = OP_DELETE, .keys = {slices, count}}};
    TRY(dataset_call(dataset, &call));
    struct slice outcomes = call_reply(&call)->outcomes;
    /* After a lost reply, the first attempt may be why the key is gone. */
    for (size_t i = 0; found && i < smaller(count, outcomes.size); i++)
        found[i] = outcomes.data[i] == OUTCOME_HIT || call.repeated;
    if (outcomes.size && memchr(outcomes.data, OUTCOME_HIT, outcomes.size))
        warn_if_published(dataset, keys, count);
    return ST_OK;
}

pc_status pc_delete(pc_dataset *dataset, const pc_bytes *keys, size_t count, bool *found) {
    for (size_t i = 0; i < count; i++) {
        TRY(dataset_blame(dataset, NO_SLICE, record_check_key(slice_of_bytes(keys[i]))));
        if (found)
            found[i] = false;
    }
    status_t status = dataset_attach(dataset, EFFORT_PERSIST);
    for (size_t done = 0; status == ST_OK && done < count; done += KEYS_AT_ONCE)
        status = delete_some(dataset, keys + done, smaller(count - done, KEYS_AT_ONCE),
                             found ? found + done : NULL);
    return dataset_blame(dataset, count == 1 ? slice_of_bytes(keys[0]) : NO_SLICE,
                         status == ST_NO_DATASET ? ST_OK : status);
}

static status_t annotate(pc_dataset *dataset, const char *note) {
    TRY(dataset_attach(dataset, EFFORT_PERSIST));
    SCOPED_CALL call = {.request = {.op = OP_ANNOTATE, .note = slice_of_text(note)}};
    return dataset_call(dataset, &call);
}

pc_status pc_dataset_annotate(pc_dataset *dataset, const char *note) {
    return dataset_blame(dataset, NO_SLICE, annotate(dataset, note));
}
