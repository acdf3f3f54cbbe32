/* What the heads of all of a dataset's records say of it as an input. */
#include "builds.h"
#include "refresh.h"
#include "stored_keys.h"

/* Changes with the keys of each build that has fewer than these `records`. */
static status_t digest_builds(pc_dataset *dataset, uint64_t records, uint64_t *digest) {
    json_auto_t *heads = NULL;
    TRY(builds_heads(dataset, false, &heads));
    *digest = 0;
    const char *tag;
    json_t *head;
    json_object_foreach (heads, tag, head)
        if (!head_is_dropped(head) && head_sum(head, "rows") != records)
            *digest += checksum_64(slice_of_text(field_text(head, "given")), head_sum(head, "keys"));
    return ST_OK;
}

static status_t visit_all(pc_dataset *dataset, head_visitor *visit, void *context, uint64_t *count) {
    SCOPED_KEYS keys = {0};
    TRY(dataset->options.tag ? pc_key_list_add_all(&keys, dataset) : key_list_add_stored(&keys, dataset));
    *count = pc_key_list_count(&keys);
    return dataset_visit_keys(dataset, &keys, visit, context);
}

static status_t add_to_sum(void *sum, size_t index, const struct record *head) {
    (void)index;
    *(uint64_t *)sum += head ? checksum_64(head->key, record_value_digest(head)) : 0;
    return ST_OK;
}

/* A number that changes whenever a record does, here or in what this process knows of the remote. */
static status_t read_state(pc_dataset *dataset, uint64_t *state) {
    TRY(dataset_open(dataset, EFFORT_OPTIONAL));
    SCOPED_SNAPSHOT *snapshot = dataset_snapshot(dataset);
    SCOPED_CALL call = {.request.op = OP_OPEN, .effort = EFFORT_OPTIONAL};
    status_t status = dataset_call(dataset, &call);
    uint64_t parts[] = {call_reply(&call)->generation, call_reply(&call)->transaction,
                        snapshot ? snapshot->commit.number : 0};
    *state = checksum_64(slice_of(parts, sizeof parts), 0) | 1;
    return status == ST_NO_DATASET && snapshot ? ST_OK : status;
}

status_t dataset_digest(pc_dataset *dataset, uint64_t *digest) {
    *digest = 0;
    uint64_t state;
    TRY(read_state(dataset, &state));
    uint64_t rows = 0;
    TRY(dataset->options.tag ? digest_builds(dataset, UINT64_MAX, &rows) : ST_OK);
    state += rows;
    process_lock();
    bool is_known = dataset->whole.state == state;
    *digest = is_known ? dataset->whole.digest : 0;
    uint64_t records = dataset->whole.records;
    process_unlock();
    if (!is_known) {
        TRY(visit_all(dataset, add_to_sum, digest, &records));
        process_lock();
        dataset->whole.state = state;
        dataset->whole.digest = *digest;
        dataset->whole.records = records;
        process_unlock();
    }
    rows = 0;
    TRY(dataset->options.tag ? ST_OK : digest_builds(dataset, records, &rows));
    *digest += rows;
    return ST_OK;
}

struct search {
    enum trace_kind kind;
    pc_key_list *keys;
    struct buffer *digests;
};

static status_t take_entry(void *context, size_t index, const struct record *head) {
    (void)index;
    const struct search *search = context;
    struct trace_entry entry;
    if (!head || !trace_find(head->trace, search->kind, &entry))
        return ST_OK;
    buffer_append(search->digests, &entry.digest, sizeof entry.digest);
    TRY(buffer_status(search->digests));
    return pc_key_list_add(search->keys, bytes_of_slice(head->key));
}

status_t dataset_find_entries(pc_dataset *dataset, enum trace_kind kind, pc_key_list *keys,
                              struct buffer *digests) {
    return visit_all(dataset, take_entry, &(struct search){kind, keys, digests}, &(uint64_t){0});
}
