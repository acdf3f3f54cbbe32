#include "fetch.h"

#include <stdlib.h>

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
    if ((whole ? record_open(bytes, seed, &record->layout)
               : record_open_part(bytes, seed, fetch->blocks, &record->layout)) &&
        record_answers(&record->layout, fetch->queries[index]))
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

status_t fetch_request(struct fetch *fetch, struct call *call, call_sender *send) {
    size_t room = smaller(fetch->count, MAX_BATCH);
    SCOPED_MEMORY struct slice *slices =
        scoped_calloc(room, 2 * sizeof *slices + sizeof(size_t) + sizeof(uint64_t));
    if (!slices)
        return fail_memory();
    struct asking asking = {
        .keys = slices, .sources = slices + room, .indices = (size_t *)(slices + 2 * room)};
    asking.replaces = (uint64_t *)(asking.indices + room);
    TRY(gather_keys(fetch, &asking, &call->request));
    TRY(send(fetch->dataset, call));
    return take_reply(fetch, &asking, call_reply(call));
}

status_t fetch_from_daemon(struct fetch *fetch, call_sender *send) {
    while (fetch_has_pending(fetch)) {
        SCOPED_CALL call = {.request = {.op = OP_GET, .part = fetch->part, .blocks = fetch->blocks},
                            .effort = fetch->effort};
        TRY(fetch_request(fetch, &call, send));
    }
    return ST_OK;
}

status_t fetch_check_keys(const struct fetch *fetch) {
    for (size_t i = 0; i < fetch->count; i++)
        TRY(record_check_key(slice_of_bytes(fetch->queries[i].key)));
    return ST_OK;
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

status_t fetch_miss_all(struct fetch *fetch) {
    start_over(fetch, false);
    memset(fetch->outcomes, OUTCOME_MISS, fetch->count);
    fetch->no_dataset = true;
    return fetch_check_keys(fetch);
}

struct fetch *chunk_prepare(struct chunk *chunk, pc_dataset *dataset, const pc_query *queries, size_t count,
                            enum part part) {
    chunk->fetch = (struct fetch){dataset,
                                  queries,
                                  count,
                                  part,
                                  .stay_as_stored = true,
                                  .records = chunk->records,
                                  .outcomes = chunk->outcomes};
    fetch_begin(&chunk->fetch);
    return &chunk->fetch;
}

void chunk_fini(struct chunk *chunk) {
    for (size_t i = 0; i < chunk->fetch.count; i++)
        pc_record_free(chunk->records[i]);
}
