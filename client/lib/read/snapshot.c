/* Reads the copy that the daemon makes of a whole variant. With records in a remote, it reads them key by
 * key. */
#include <stdlib.h>

#include "base_calls.h"
#include "fetch_run.h"
#include "refresh.h"
#include "stored_keys.h"
#include "text.h"

struct pc_snapshot {
    pc_dataset *dataset;
    struct channel *channel; /* the copy lasts while this is open */
    struct answer answer;
    uint64_t offset, left;
    pc_record *record;
    pc_source source;
    pc_key_list keys; /* in place of a copy, if it `is_listed` */
    bool is_listed, has_compressed;
};

static status_t read_listed(pc_snapshot *snapshot, size_t index, enum part part, pc_record **record) {
    uint8_t outcome;
    pc_query query = {.key = pc_key_list_at(&snapshot->keys, index)};
    struct fetch fetch = {snapshot->dataset,   &query, 1, part, .stay_as_stored = true, .records = record,
                          .outcomes = &outcome};
    TRY(fetch_run(&fetch));
    status_t status = fetch_explain(&fetch, 0);
    return status == ST_MISS
               ? fail(ST_BUSY, "key %s was dropped meanwhile; try again", QUOTE(slice_of_bytes(query.key)))
               : status;
}

static status_t find_compressed(pc_snapshot *snapshot) {
    for (size_t i = 0; i < pc_key_list_count(&snapshot->keys) && !snapshot->has_compressed; i++) {
        SCOPED_RECORD *head = NULL;
        TRY(read_listed(snapshot, i, PART_HEAD, &head));
        snapshot->has_compressed = head->layout.is_coded;
    }
    return ST_OK;
}

static status_t ask_until_ready(pc_snapshot *snapshot) {
    pc_dataset *dataset = snapshot->dataset;
    TRY(dataset_attach(dataset, EFFORT_PERSIST));
    status_t status = stored_keys_with_remote(dataset, &snapshot->keys);
    snapshot->is_listed = status == ST_OK;
    if (status != ST_MISS)
        return status == ST_OK ? find_compressed(snapshot) : status;
    while (!snapshot->answer.frame.message.direct) {
        struct call call = {.request = {.op = OP_SNAPSHOT, .wait_ms = dataset->cache->patience.limit_ms / 4},
                            .keep_channel = &snapshot->channel};
        dataset_address(dataset, &call.request);
        TRY(snapshot->channel ? cache_call_on(dataset->cache, snapshot->channel, &call)
                              : dataset_call(dataset, &call));
        answer_fini(&snapshot->answer);
        snapshot->answer = call.answer;
    }
    return snapshot->answer.fd_count ? ST_OK
                                     : fail(ST_IO, "the copy's descriptor did not arrive; raise `ulimit -n`");
}

pc_status pc_snapshot_new(pc_dataset *dataset, pc_snapshot **snapshot) {
    pc_snapshot *made = *snapshot = calloc(1, sizeof *made);
    if (!made)
        return fail_memory();
    made->dataset = dataset;
    status_t status = ask_until_ready(made);
    pc_snapshot_rewind(made);
    if (status != ST_OK) {
        pc_snapshot_free(made);
        *snapshot = NULL;
    }
    return dataset_blame(dataset, NO_SLICE, status);
}

uint64_t pc_snapshot_count(const pc_snapshot *snapshot) {
    return snapshot->is_listed ? pc_key_list_count(&snapshot->keys) : snapshot->answer.frame.message.count;
}

void pc_snapshot_rewind(pc_snapshot *snapshot) {
    snapshot->offset = 0;
    snapshot->left = pc_snapshot_count(snapshot);
}

static status_t read_record(pc_snapshot *snapshot) {
    int fd = snapshot->answer.fds[0];
    uint8_t prefix[RECORD_PREFIX_SIZE];
    struct record layout;
    if (!file_read_at(fd, prefix, sizeof prefix, snapshot->offset) ||
        !record_locate(slice_of(prefix, sizeof prefix), &layout))
        return fail(ST_UNAVAILABLE,
                    "the daemon's copy has gone, as it does when the daemon stops; try again");
    size_t size = record_size(&layout);
    pc_record *record = snapshot->record = record_new(size);
    if (!record)
        return fail_memory();
    if (!file_read_at(fd, record->bytes, size, snapshot->offset) ||
        !record_open(slice_of(record->bytes, size), snapshot->dataset->identity.seed, &record->layout))
        return fail(ST_CORRUPT, "the daemon's copy is cut short or damaged; try again");
    return ST_OK;
}

static status_t next_record(pc_snapshot *snapshot, bool decodes) {
    pc_record_free(snapshot->record);
    snapshot->record = NULL;
    if (snapshot->left == 0)
        return fail(ST_MISS, "there are no more records");
    status_t status = snapshot->is_listed
                          ? read_listed(snapshot, pc_key_list_count(&snapshot->keys) - snapshot->left,
                                        PART_WHOLE, &snapshot->record)
                          : dataset_blame(snapshot->dataset, NO_SLICE, read_record(snapshot));
    if (status != ST_OK || !snapshot->record)
        return status_failed(status);
    size_t size = record_size(&snapshot->record->layout);
    status = decodes ? record_decode(&snapshot->record, NULL) : ST_OK;
    /* Without memory, the next call tries this record again. */
    if (status != ST_NO_MEMORY) {
        snapshot->offset += size;
        snapshot->left--;
    }
    return dataset_blame(snapshot->dataset, snapshot->record->layout.key, status);
}

pc_status pc_snapshot_next(pc_snapshot *snapshot, pc_query *query, const pc_value **value) {
    TRY(next_record(snapshot, true));
    const struct record *layout = &snapshot->record->layout;
    slice_copy(snapshot->source.digest, layout->source);
    *query = (pc_query){bytes_of_slice(layout->key), layout->source.size ? &snapshot->source : NULL};
    *value = &snapshot->record->value;
    return ST_OK;
}

pc_status pc_snapshot_next_entry(pc_snapshot *snapshot, pc_bytes *entry) {
    TRY(next_record(snapshot, false));
    record_seal(snapshot->record->bytes, RECORD_NO_SEED);
    *entry = bytes_of_slice(record_bytes(&snapshot->record->layout));
    return ST_OK;
}

bool pc_snapshot_has_compressed(const pc_snapshot *snapshot) {
    return snapshot->has_compressed || snapshot->answer.frame.message.format >= FORMAT_CODED;
}

void pc_snapshot_free(pc_snapshot *snapshot) {
    if (!snapshot)
        return;
    pc_record_free(snapshot->record);
    answer_fini(&snapshot->answer);
    channel_free(snapshot->channel);
    key_list_fini(&snapshot->keys);
    free(snapshot);
}
