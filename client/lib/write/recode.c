/* Compresses a dataset's records where they are. The daemon takes a new form only in place of the very record
 * that it was made from, so nobody's write is undone, and a run that is cut short has lost nothing. */
#include <stdlib.h>

#include "coding.h"
#include "decode.h"
#include "fetch.h"
#include "outgoing.h"
#include "trace.h"

enum { KEYS_AT_ONCE = 512 };

struct recoding {
    pc_dataset *dataset;
    pc_keys *keys;
    struct buffer records, replaces, trace;
    uint64_t seen, compressed;
};

static status_t send_records(struct recoding *recoding) {
    TRY(buffer_status(&recoding->replaces));
    struct call call = {.request = {.op = OP_COMPRESS,
                                    .replaces = buffer_slice(&recoding->replaces),
                                    .attachment = buffer_slice(&recoding->records)}};
    TRY(dataset_call(recoding->dataset, &call));
    struct slice outcomes = call_reply(&call)->outcomes;
    for (size_t i = 0; i < outcomes.size; i++)
        recoding->compressed += outcomes.data[i] == OUTCOME_HIT;
    answer_fini(&call.answer);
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
static status_t fetch_stored(const struct recoding *recoding, const pc_query *queries, size_t count,
                             enum part part, pc_record **records) {
    uint8_t outcomes[KEYS_AT_ONCE];
    return fetch_run(&(struct fetch){recoding->dataset, queries, count, part, .stay_as_stored = true,
                                     .records = records, .outcomes = outcomes});
}

static status_t add_group(struct recoding *recoding, const pc_query *queries, size_t count) {
    pc_record *records[KEYS_AT_ONCE];
    status_t status = fetch_stored(recoding, queries, count, PART_WHOLE, records);
    for (size_t i = 0; i < count; i++) {
        if (records[i] && !records[i]->layout.is_coded && status == ST_OK)
            status = add_record(recoding, &records[i]->layout);
        pc_record_free(records[i]);
    }
    return status;
}

/* The heads say which records are still plain, and how many of those fit in memory at a time. */
static status_t add_records(struct recoding *recoding, const pc_key_list *keys) {
    pc_query queries[KEYS_AT_ONCE];
    pc_record *heads[KEYS_AT_ONCE];
    size_t count = pc_key_list_count(keys);
    for (size_t i = 0; i < count; i++)
        queries[i] = (pc_query){.key = pc_key_list_at(keys, i)};
    status_t status = fetch_stored(recoding, queries, count, PART_HEAD, heads);
    for (size_t i = 0, grouped = 0, bytes = 0; i < count; i++) {
        if (heads[i] && !heads[i]->layout.is_coded && heads[i]->layout.plain_size) {
            queries[grouped++] = queries[i];
            bytes += record_size(&heads[i]->layout);
        }
        pc_record_free(heads[i]);
        if (status == ST_OK && grouped && (bytes >= BATCH_BYTES || i + 1 == count)) {
            status = add_group(recoding, queries, grouped);
            grouped = bytes = 0;
        }
    }
    recoding->seen += count;
    return status;
}

/* ST_MISS after the last key. */
static status_t add_next(struct recoding *recoding) {
    pc_key_list *keys;
    TRY(pc_key_list_new(&keys));
    status_t status = patience_check(&recoding->dataset->cache->patience);
    for (pc_bytes key; status == ST_OK && pc_key_list_count(keys) < KEYS_AT_ONCE;)
        if ((status = pc_keys_next(recoding->keys, &key)) == ST_OK)
            status = pc_key_list_add(keys, key);
    if (pc_key_list_count(keys) && (status == ST_OK || status == ST_MISS))
        status = add_records(recoding, keys);
    pc_key_list_free(keys);
    return status;
}

pc_status pc_dataset_compress(pc_dataset *dataset, void (*progress)(void *context, uint64_t records),
                              void *context, uint64_t *compressed) {
    struct recoding recoding = {.dataset = dataset};
    status_t status = pc_keys_new(dataset, &recoding.keys);
    while (status == ST_OK && (status = add_next(&recoding)) == ST_OK)
        if (progress)
            progress(context, recoding.seen);
    if (status == ST_MISS)
        status = recoding.records.size ? send_records(&recoding) : ST_OK;
    /* A request without records asks for the compaction. */
    if (status == ST_OK && recoding.seen)
        status = send_records(&recoding);
    *compressed = recoding.compressed;
    pc_keys_free(recoding.keys);
    buffer_fini(&recoding.records);
    buffer_fini(&recoding.replaces);
    buffer_fini(&recoding.trace);
    return dataset_blame(dataset, NO_SLICE, status);
}
