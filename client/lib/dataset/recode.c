/* Compresses a dataset's records where they are. The daemon takes a new form only in place of the very record
 * that it was made from, so nobody's write is undone, and a run that is cut short has lost nothing. */
#include <stdlib.h>

#include "coding.h"
#include "fetch_run.h"
#include "outgoing.h"
#include "refresh.h"
#include "stored_keys.h"

struct recoding {
    pc_dataset *dataset;
    struct buffer records, replaces, trace;
    uint64_t seen, compressed;
};

static status_t send_records(struct recoding *recoding) {
    TRY(buffer_status(&recoding->replaces));
    SCOPED_CALL call = {.request = {.op = OP_COMPRESS,
                                    .replaces = buffer_slice(&recoding->replaces),
                                    .attachment = buffer_slice(&recoding->records)}};
    TRY(dataset_call(recoding->dataset, &call));
    struct slice outcomes = call_reply(&call)->outcomes;
    for (size_t i = 0; i < outcomes.size; i++)
        recoding->compressed += outcomes.data[i] == OUTCOME_HIT;
    recoding->records.size = recoding->replaces.size = 0;
    return ST_OK;
}

/* The coded blocks have other checksums, so the value's digest goes into the trace. */
static status_t trace_with_digest(struct buffer *trace, const struct record *plain) {
    trace->size = 0;
    struct slice rest = plain->trace;
    for (struct trace_entry entry; trace_next(&rest, &entry);)
        if (entry.kind != TRACE_VALUE)
            trace_append(trace, entry);
    trace_append(trace, (struct trace_entry){.kind = TRACE_VALUE, .digest = record_value_digest(plain)});
    return buffer_status(trace);
}

static status_t add_record(struct recoding *recoding, const struct record *plain) {
    struct buffer *records = &recoding->records;
    size_t start = records->size;
    TRY(trace_with_digest(&recoding->trace, plain));
    if (recoding->trace.size > MAX_TRACE_SIZE)
        return ST_OK;
    TRY(record_append_retraced(records, plain, buffer_slice(&recoding->trace)));
    TRY(coding_compress(records, start, recoding->dataset->tolerance));
    struct record coded;
    if (!record_locate(slice_after(buffer_slice(records), start), &coded) || !coded.is_coded ||
        record_size(&coded) >= record_size(plain) ||
        record_value_size(&coded) > outgoing_limit(recoding->dataset)) {
        records->size = start;
        return ST_OK;
    }
    record_seal(records->data + start, recoding->dataset->identity.seed);
    buffer_append(&recoding->replaces, &plain->checksum, sizeof plain->checksum);
    bool is_full =
        records->size >= BATCH_BYTES || recoding->replaces.size == MAX_BATCH * sizeof plain->checksum;
    return is_full ? send_records(recoding) : ST_OK;
}

/* A record that is corrupt is left for `verify`. */
static status_t add_group(struct recoding *recoding, const pc_query *queries, size_t count) {
    SCOPED_CHUNK chunk = {0};
    TRY(fetch_run(chunk_prepare(&chunk, recoding->dataset, queries, count, PART_WHOLE)));
    for (size_t i = 0; i < count; i++) {
        const struct record *record = chunk_head(&chunk, i);
        if (record && !record->is_coded)
            TRY(add_record(recoding, record));
    }
    return ST_OK;
}

/* The heads say which records are still plain, and how many of those fit in memory at a time. */
static status_t add_records(struct recoding *recoding, const pc_key_list *keys) {
    pc_query queries[KEYS_AT_ONCE];
    size_t count = key_list_queries(keys, 0, KEYS_AT_ONCE, queries);
    SCOPED_CHUNK chunk = {0};
    TRY(fetch_run(chunk_prepare(&chunk, recoding->dataset, queries, count, PART_HEAD)));
    for (size_t i = 0, grouped = 0, bytes = 0; i < count; i++) {
        const struct record *head = chunk_head(&chunk, i);
        if (head && !head->is_coded && head->plain_size) {
            queries[grouped++] = queries[i];
            bytes += record_size(head);
        }
        if (grouped && (bytes >= BATCH_BYTES || i + 1 == count)) {
            TRY(add_group(recoding, queries, grouped));
            grouped = bytes = 0;
        }
    }
    recoding->seen += count;
    return ST_OK;
}

/* Leaves the list empty after the last key. */
static status_t take_keys(pc_keys *keys, pc_key_list *some) {
    status_t status = patience_check(&keys->dataset->cache->patience);
    for (pc_bytes key; status == ST_OK && pc_key_list_count(some) < KEYS_AT_ONCE;)
        if ((status = pc_keys_next(keys, &key)) == ST_OK)
            TRY(pc_key_list_add(some, key));
    return status == ST_MISS ? ST_OK : status;
}

static status_t run(struct recoding *recoding, void (*progress)(void *context, uint64_t records),
                    void *context) {
    SCOPED(keys_fini) pc_keys keys = {.dataset = recoding->dataset};
    for (;;) {
        SCOPED_KEYS some = {0};
        TRY(take_keys(&keys, &some));
        if (!pc_key_list_count(&some))
            break;
        TRY(add_records(recoding, &some));
        if (progress)
            progress(context, recoding->seen);
    }
    if (recoding->records.size)
        TRY(send_records(recoding));
    /* A request without records asks for the compaction. */
    return recoding->seen ? send_records(recoding) : ST_OK;
}

pc_status pc_dataset_compress(pc_dataset *dataset, void (*progress)(void *context, uint64_t records),
                              void *context, uint64_t *compressed) {
    struct recoding recoding = {.dataset = dataset};
    status_t status = run(&recoding, progress, context);
    *compressed = recoding.compressed;
    buffer_fini(&recoding.records);
    buffer_fini(&recoding.replaces);
    buffer_fini(&recoding.trace);
    return dataset_blame(dataset, NO_SLICE, status);
}
