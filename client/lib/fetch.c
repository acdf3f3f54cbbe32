#include "fetch.h"

#include <stdlib.h>

#include "decode.h"
#include "direct.h"

/* Keys per request, by size: well below MAX_MESSAGE_SIZE, with room for a config. */
#define REQUEST_KEY_BYTES MIB

void fetch_discard(struct fetch *fetch) {
    for (size_t i = 0; fetch->records && i < fetch->count; i++) {
        pc_record_free(fetch->records[i]);
        fetch->records[i] = NULL;
    }
    memset(fetch->outcomes, OUTCOME_PENDING, fetch->count);
    fetch->generation = 0;
}

static status_t accept_record(struct fetch *fetch, size_t index, pc_record *record) {
    fetch->outcomes[index] = OUTCOME_HIT;
    if (!fetch->records) {
        pc_record_free(record);
        return ST_OK;
    }
    fetch->records[index] = record;
    return record_decode(record, fetch->part == PART_WHOLE);
}

static status_t read_directly(struct fetch *fetch, size_t *hits) {
    pc_dataset *dataset = fetch->dataset;
    struct direct *direct;
    TRY(direct_acquire(dataset, fetch->effort, &direct));
    if (!direct)
        return ST_OK;
    status_t status = ST_OK;
    for (size_t i = 0; i < fetch->count && status == ST_OK; i++) {
        pc_record *record =
            direct_read(direct, &dataset->identity, fetch->queries[i], fetch->part, fetch->blocks);
        if (record) {
            status = accept_record(fetch, i, record);
            fetch->generation = direct->generation;
            ++*hits;
        }
    }
    direct_release(direct);
    return status;
}

/* Takes one record off the reply's attachment, and checks this process's own copy of it. */
static status_t take_record(struct fetch *fetch, size_t index, struct slice *rest) {
    if (!fetch->records)
        return accept_record(fetch, index, NULL);
    bool whole = fetch->part == PART_WHOLE;
    struct record layout;
    size_t size = SIZE_MAX;
    if (record_locate(*rest, &layout))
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
        return accept_record(fetch, index, record);
    pc_record_free(record);
    fetch->outcomes[index] = OUTCOME_CORRUPT;
    return ST_OK;
}

/* The reply answers the first pending keys from `*next` on. */
static status_t take_reply(struct fetch *fetch, const struct call *call, size_t *next) {
    const struct message *reply = call_reply(call);
    if (reply->outcomes.size == 0 || reply->outcomes.size > call->request.keys.count)
        return fail(ST_PROTOCOL, "the daemon answered the wrong number of keys");
    struct slice rest = reply->attachment;
    for (size_t i = 0; i < reply->outcomes.size; i++, ++*next) {
        while (fetch->outcomes[*next] != OUTCOME_PENDING)
            ++*next;
        uint8_t outcome = reply->outcomes.data[i];
        fetch->outcomes[*next] = outcome == OUTCOME_PENDING ? OUTCOME_MISS : outcome;
        if (outcome == OUTCOME_HIT) {
            TRY(take_record(fetch, *next, &rest));
            fetch->generation = reply->generation;
            fetch->dataset->direct_worth_asking = fetch->dataset->cache->direct;
        }
    }
    return ST_OK;
}

/* Puts up to `room` pending keys from `next` on into the request. `slices` has space for twice that. */
static status_t gather_keys(const struct fetch *fetch, size_t next, struct slice *slices, size_t room,
                            struct message *request) {
    size_t count = 0;
    size_t bytes = 0;
    bool any_source = false;
    for (; next < fetch->count && count < room && bytes < REQUEST_KEY_BYTES; next++) {
        if (fetch->outcomes[next] != OUTCOME_PENDING)
            continue;
        const pc_query *query = &fetch->queries[next];
        TRY(record_check_key(slice_of_bytes(query->key)));
        slices[count] = slice_of_bytes(query->key);
        slices[room + count++] = slice_of_source(query->source);
        bytes += query->key.size;
        any_source |= query->source != NULL;
    }
    request->keys = (struct slices){slices, count};
    request->sources = (struct slices){slices + room, any_source ? count : 0};
    return ST_OK;
}

static status_t ask_daemon(struct fetch *fetch, size_t *direct_hits) {
    size_t room = smaller(fetch->count, MAX_BATCH);
    struct slice *slices = malloc(2 * room * sizeof *slices);
    if (!slices)
        return fail_memory();
    struct call call = {.request = {.op = OP_GET, .part = fetch->part, .blocks = fetch->blocks},
                        .effort = fetch->effort};
    status_t status = ST_OK;
    for (size_t next = 0; status == ST_OK;) {
        status = gather_keys(fetch, next, slices, room, &call.request);
        if (status != ST_OK || call.request.keys.count == 0)
            break;
        status = dataset_call(fetch->dataset, &call);
        if (status == ST_OK && fetch->generation && fetch->generation != call_reply(&call)->generation) {
            /* The dataset was replaced in the middle of the batch, which must not mix old and new. */
            fetch_discard(fetch);
            *direct_hits = next = 0;
        } else if (status == ST_OK) {
            status = take_reply(fetch, &call, &next);
        }
    }
    answer_fini(&call.answer);
    free(slices);
    return status;
}

static status_t check_keys(const struct fetch *fetch) {
    for (size_t i = 0; i < fetch->count; i++)
        TRY(record_check_key(slice_of_bytes(fetch->queries[i].key)));
    return ST_OK;
}

status_t fetch_run(struct fetch *fetch) {
    for (size_t i = 0; i < fetch->count; i++) {
        fetch->outcomes[i] = OUTCOME_PENDING;
        if (fetch->records)
            fetch->records[i] = NULL;
    }
    size_t direct_hits = 0;
    status_t status = dataset_attach(fetch->dataset, fetch->effort);
    if (status == ST_OK)
        status = read_directly(fetch, &direct_hits);
    if (status == ST_OK && direct_hits < fetch->count)
        status = ask_daemon(fetch, &direct_hits);
    if (status == ST_OK) {
        if (direct_hits && (fetch->part == PART_WHOLE || fetch->blocks.size))
            hit_tally_add(&fetch->dataset->hits, direct_hits);
        return ST_OK;
    }
    fetch_discard(fetch);
    if (status == ST_NO_DATASET) {
        memset(fetch->outcomes, OUTCOME_MISS, fetch->count);
        fetch->no_dataset = true;
        status = check_keys(fetch);
    }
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
            "the record fails its checksum; store it again, or drop it with `phonocache flush NAME KEY`");
    else if (fetch->outcomes[index] == OUTCOME_STALE)
        failure_set("the record was computed from another source; compute it again");
    else if (!fetch->no_dataset)
        failure_set("there is no such record; store it first");
    return dataset_blame(fetch->dataset, slice_of_bytes(fetch->queries[index].key), status);
}
