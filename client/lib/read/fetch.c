#include "fetch.h"

#include <stdlib.h>

#include "dataset_table.h"
#include "decode.h"
#include "freshness.h"
#include "read_through.h"

/* Keys per request, by size: well below MAX_MESSAGE_SIZE, with room for a config. */
#define REQUEST_KEY_BYTES MIB

void fetch_begin(struct fetch *fetch) {
    for (size_t i = 0; i < fetch->count; i++) {
        fetch->outcomes[i] = OUTCOME_PENDING;
        if (fetch->records)
            fetch->records[i] = NULL;
    }
}

/* Makes keys pending again. What the caller has just computed belongs to no generation, and can stay. */
static void start_over(struct fetch *fetch, bool keep_computed) {
    for (size_t i = 0; i < fetch->count; i++) {
        if (keep_computed && fetch->outcomes[i] == OUTCOME_COMPUTED)
            continue;
        fetch->outcomes[i] = OUTCOME_PENDING;
        if (fetch->records) {
            pc_record_free(fetch->records[i]);
            fetch->records[i] = NULL;
        }
    }
    fetch->generation = fetch->direct_hits = 0;
}

void fetch_end(struct fetch *fetch, status_t status) {
    if (status != ST_OK)
        start_over(fetch, false);
    else if (fetch->direct_hits && (fetch->part == PART_WHOLE || fetch->blocks.size))
        hit_tally_add(&fetch->dataset->hits, fetch->direct_hits);
}

status_t fetch_accept(struct fetch *fetch, size_t index, pc_record *record) {
    bool decodes = fetch->records && !fetch->stay_as_stored;
    status_t status =
        decodes ? record_decode(&record, fetch->part == PART_WHOLE ? NULL : &fetch->blocks) : ST_OK;
    if (status == ST_OK && fetch->records)
        fetch->records[index] = record;
    else
        pc_record_free(record);
    if (status != ST_OK && status != ST_CORRUPT)
        return status;
    fetch->outcomes[index] = status == ST_OK ? OUTCOME_HIT : OUTCOME_CORRUPT;
    return ST_OK;
}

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
    if (!dataset->direct_has_copies || (dataset->is_shared && link_is_due(dataset->link)))
        return NULL;
    pc_record *record = direct_read_copy(&dataset->direct, dataset_place(dataset), &dataset->identity, query);
    if (record && record_decode(&record, NULL) == ST_OK)
        return record;
    pc_record_free(record);
    return NULL;
}

/* Takes one record off the reply's attachment, and checks this process's own copy of it. */
static status_t take_record(struct fetch *fetch, size_t index, struct slice *rest) {
    if (!fetch->records)
        return fetch_accept(fetch, index, NULL);
    bool whole = fetch->part == PART_WHOLE;
    struct record layout;
    size_t size = SIZE_MAX;
    if (record_locate(*rest, &layout) && layout.head_size <= rest->size)
        size = whole ? record_size(&layout) : record_part_size(&layout, fetch->blocks);
    if (size > rest->size)
        return fail(ST_PROTOCOL, "the daemon's reply lacks a record");
    pc_record *record = record_new(size);
    if (!record)
        return fail_memory();
    memcpy(record->bytes, rest->data, size);
    *rest = slice_after(*rest, size);
    struct slice bytes = slice_of(record->bytes, size);
    uint64_t seed = fetch->dataset->identity.seed;
    const pc_query *query = &fetch->queries[index];
    if ((whole ? record_open(bytes, seed, &record->layout)
               : record_open_part(bytes, seed, fetch->blocks, &record->layout)) &&
        slice_equal(record->layout.key, slice_of_bytes(query->key)) &&
        record_has_source(&record->layout, slice_of_source(query->source)))
        return fetch_accept(fetch, index, record);
    pc_record_free(record);
    fetch->outcomes[index] = OUTCOME_CORRUPT;
    return ST_OK;
}

/* The keys of one request, and where each belongs in the fetch. */
struct asking {
    size_t count;
    size_t *indices;
    struct slice *keys, *sources;
    uint64_t *replaces;
};

static status_t gather_keys(const struct fetch *fetch, struct asking *asking, struct message *request) {
    size_t bytes = 0;
    bool any_source = false;
    for (size_t i = 0; i < fetch->count && asking->count < MAX_BATCH && bytes < REQUEST_KEY_BYTES; i++) {
        if (fetch->outcomes[i] != OUTCOME_PENDING)
            continue;
        const pc_query *query = &fetch->queries[i];
        TRY(record_check_key(slice_of_bytes(query->key)));
        asking->indices[asking->count] = i;
        asking->replaces[asking->count] = fetch->replaces ? fetch->replaces[i] : 0;
        asking->keys[asking->count] = slice_of_bytes(query->key);
        asking->sources[asking->count++] = slice_of_source(query->source);
        bytes += query->key.size;
        any_source |= query->source != NULL;
    }
    request->keys = (struct slices){asking->keys, asking->count};
    request->sources = (struct slices){asking->sources, any_source ? asking->count : 0};
    if (fetch->replaces && request->op == OP_ACQUIRE)
        request->replaces = slice_of(asking->replaces, asking->count * sizeof *asking->replaces);
    return ST_OK;
}

static status_t take_reply(struct fetch *fetch, const struct asking *asking, const struct message *reply) {
    if (reply->outcomes.size == 0 || reply->outcomes.size > asking->count)
        return fail(ST_PROTOCOL, "the daemon answered the wrong number of keys");
    /* The dataset was replaced in the middle of the batch, which must not mix old and new. */
    if (fetch->generation && fetch->generation != reply->generation)
        start_over(fetch, true);
    struct slice rest = reply->attachment;
    for (size_t i = 0; i < reply->outcomes.size; i++) {
        uint8_t outcome = reply->outcomes.data[i];
        if (outcome == OUTCOME_HIT) {
            TRY(take_record(fetch, asking->indices[i], &rest));
            fetch->generation = reply->generation;
            fetch->dataset->direct_worth_asking = dataset_reads_directly(fetch->dataset);
        } else if (outcome != OUTCOME_BUSY) {
            fetch->outcomes[asking->indices[i]] = outcome_is_miss(outcome) ? outcome : OUTCOME_MISS;
        }
    }
    return ST_OK;
}

status_t fetch_request(struct fetch *fetch, struct call *call) {
    size_t room = smaller(fetch->count, MAX_BATCH);
    struct slice *slices = malloc(room * (2 * sizeof *slices + sizeof(size_t) + sizeof(uint64_t)));
    if (!slices)
        return fail_memory();
    struct asking asking = {
        .keys = slices, .sources = slices + room, .indices = (size_t *)(slices + 2 * room)};
    asking.replaces = (uint64_t *)(asking.indices + room);
    status_t status = gather_keys(fetch, &asking, &call->request);
    if (status == ST_OK)
        status = (call->request.op == OP_GET ? dataset_call : dataset_call_to_store)(fetch->dataset, call);
    if (status == ST_OK)
        status = take_reply(fetch, &asking, call_reply(call));
    answer_fini(&call->answer);
    free(slices);
    return status;
}

status_t fetch_from_daemon(struct fetch *fetch) {
    while (fetch_has_pending(fetch)) {
        struct call call = {.request = {.op = OP_GET, .part = fetch->part, .blocks = fetch->blocks},
                            .effort = fetch->effort};
        TRY(fetch_request(fetch, &call));
    }
    return ST_OK;
}

status_t fetch_check_keys(const struct fetch *fetch) {
    for (size_t i = 0; i < fetch->count; i++)
        TRY(record_check_key(slice_of_bytes(fetch->queries[i].key)));
    return ST_OK;
}

static status_t fetch_locally(struct fetch *fetch) {
    status_t status = fetch->dataset->passes_over_daemon ? ST_NO_DATASET : fetch_directly(fetch);
    if (status == ST_OK)
        status = fetch_from_daemon(fetch);
    if (status != ST_NO_DATASET)
        return status;
    start_over(fetch, false);
    memset(fetch->outcomes, OUTCOME_MISS, fetch->count);
    fetch->no_dataset = true;
    return fetch_check_keys(fetch);
}

status_t fetch_with_remote(struct fetch *fetch) {
    TRY(fetch_check_keys(fetch));
    fetch->no_dataset = false;
    return read_through(fetch);
}

static status_t fetch_anywhere(struct fetch *fetch) {
    pc_dataset *dataset = fetch->dataset;
    enum effort effort = dataset->is_hurried ? EFFORT_OPTIONAL : fetch->effort;
    struct link *link;
    status_t status = dataset_attach(dataset, effort);
    if (status == ST_NO_DATASET) {
        memset(fetch->outcomes, OUTCOME_MISS, fetch->count);
        fetch->no_dataset = true;
        return fetch_check_keys(fetch);
    }
    TRY(status);
    TRY(link_meet(dataset, effort, &link));
    TRY(fetch_locally(fetch));
    return fetch->direct_hits == fetch->count ? ST_OK : fetch_with_remote(fetch);
}

status_t fetch_run(struct fetch *fetch) {
    fetch_begin(fetch);
    status_t status = fetch->dataset->is_shared ? fetch_anywhere(fetch) : fetch_locally(fetch);
    for (size_t i = 0; status == ST_OK && fetch->is_plain && i < fetch->count; i++)
        if (fetch->records[i] &&
            (status = freshness_of_record(fetch->dataset, &fetch->records[i]->layout)) != ST_OK) {
            fetch_end(fetch, status);
            return status;
        }
    fetch_end(fetch, status);
    bool one_key = fetch->count == 1 && status != ST_BAD_ARGUMENT;
    return dataset_blame(fetch->dataset, one_key ? slice_of_bytes(fetch->queries[0].key) : NO_SLICE, status);
}

status_t fetch_explain(const struct fetch *fetch, size_t index) {
    status_t status = ST_MISS;
    if (fetch->outcomes[index] == OUTCOME_HIT)
        return ST_OK;
    if (fetch->outcomes[index] == OUTCOME_CORRUPT)
        status = fail(
            ST_CORRUPT,
            "the record fails its checksum; store it again, or drop it with `phonocache verify --repair`");
    else if (fetch->outcomes[index] == OUTCOME_STALE)
        failure_set("the record was computed from another source; compute it again");
    else if (!fetch->no_dataset)
        failure_set("there is no such record; store it first, or see the keys with `phonocache ls NAME`");
    return dataset_blame(fetch->dataset, slice_of_bytes(fetch->queries[index].key), status);
}
