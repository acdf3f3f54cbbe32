/* What the heads of a dataset's records say of it as an input. */
#include "build_keys.h"
#include "decode.h"
#include "fetch.h"
#include "following.h"
#include "link.h"

enum { KEYS_AT_ONCE = 512 };

static status_t visit_some(pc_dataset *dataset, const pc_query *queries, size_t count, size_t first,
                           head_visitor *visit, void *context) {
    pc_record *heads[KEYS_AT_ONCE];
    uint8_t outcomes[KEYS_AT_ONCE];
    struct fetch fetch = {
        dataset, queries, count, PART_HEAD, .stay_as_stored = true, .records = heads, .outcomes = outcomes};
    TRY(fetch_run(&fetch));
    status_t status = ST_OK;
    for (size_t i = 0; i < count; i++) {
        if (status == ST_OK)
            status = outcomes[i] == OUTCOME_CORRUPT
                         ? fetch_explain(&fetch, i)
                         : visit(context, first + i, heads[i] ? &heads[i]->layout : NULL);
        pc_record_free(heads[i]);
    }
    return status == ST_OK && fetch.no_dataset ? ST_NO_DATASET : status;
}

status_t dataset_visit_heads(pc_dataset *dataset, const pc_query *queries, size_t count, head_visitor *visit,
                             void *context) {
    for (size_t done = 0; done < count; done += KEYS_AT_ONCE)
        TRY(visit_some(dataset, queries + done, smaller(count - done, KEYS_AT_ONCE), done, visit, context));
    return ST_OK;
}

status_t dataset_visit_keys(pc_dataset *dataset, const pc_key_list *keys, head_visitor *visit,
                            void *context) {
    /* The first few go through the socket, which brings the table for the rest. */
    for (size_t done = 0, count; done < pc_key_list_count(keys); done += count) {
        pc_query queries[KEYS_AT_ONCE];
        count = smaller(pc_key_list_count(keys) - done, smaller(done + 1, KEYS_AT_ONCE));
        for (size_t i = 0; i < count; i++)
            queries[i] = (pc_query){.key = pc_key_list_at(keys, done + i)};
        TRY(patience_check(&dataset->cache->patience));
        TRY(visit_some(dataset, queries, count, done, visit, context));
    }
    return ST_OK;
}

/* `count` may be NULL. */
static status_t visit_all(pc_dataset *dataset, head_visitor *visit, void *context, uint64_t *count) {
    pc_key_list *keys;
    TRY(pc_key_list_new(&keys));
    status_t status =
        dataset->options.tag ? pc_key_list_add_all(keys, dataset) : key_list_add_stored(keys, dataset);
    if (status == ST_OK)
        status = dataset_visit_keys(dataset, keys, visit, context);
    if (count)
        *count = pc_key_list_count(keys);
    pc_key_list_free(keys);
    return status;
}

static status_t take_value(void *digests, size_t index, const struct record *head) {
    ((uint64_t *)digests)[index] = head ? record_value_digest(head) : 0;
    return ST_OK;
}

status_t dataset_value_digests(pc_dataset *dataset, const pc_query *queries, size_t count,
                               uint64_t *digests) {
    memset(digests, 0, count * sizeof *digests);
    return dataset_visit_heads(dataset, queries, count, take_value, digests);
}

static status_t add_to_sum(void *sum, size_t index, const struct record *head) {
    (void)index;
    *(uint64_t *)sum += head ? checksum_64(head->key, record_value_digest(head)) : 0;
    return ST_OK;
}

/* A number that changes whenever a record does, here or in what this process knows of the remote. */
static status_t read_state(pc_dataset *dataset, uint64_t *state) {
    struct link *link = NULL;
    TRY(dataset_attach(dataset, EFFORT_OPTIONAL));
    if (dataset->is_shared)
        TRY(link_meet(dataset, EFFORT_OPTIONAL, &link));
    struct edition *edition = link ? link_edition(link) : NULL;
    uint64_t commit = edition && edition->commit.records ? edition->commit.number : 0;
    edition_release(edition);
    struct call call = {.request.op = OP_OPEN, .effort = EFFORT_OPTIONAL};
    status_t status = dataset_call(dataset, &call);
    uint64_t parts[] = {call_reply(&call)->generation, call_reply(&call)->transaction, commit};
    answer_fini(&call.answer);
    *state = checksum_64(slice_of(parts, sizeof parts), 0) | 1;
    return status == ST_NO_DATASET && commit ? ST_OK : status;
}

status_t dataset_digest(pc_dataset *dataset, uint64_t *digest) {
    *digest = 0;
    uint64_t state;
    TRY(read_state(dataset, &state));
    uint64_t rows = 0;
    TRY(dataset->options.tag ? build_keys_digest(dataset, UINT64_MAX, &rows) : ST_OK);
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
    TRY(dataset->options.tag ? ST_OK : build_keys_digest(dataset, records, &rows));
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
    return visit_all(dataset, take_entry, &(struct search){kind, keys, digests}, NULL);
}
