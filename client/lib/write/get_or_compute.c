#include "get_or_compute.h"

#include <stdlib.h>

#include "background.h"
#include "base_calls.h"
#include "fetch_run.h"
#include "outgoing.h"
#include "read_through.h"
#include "refresh.h"

enum { SEND_AFTER_MICROS = 1000 };

struct pc_results {
    struct fetch fetch;
    pc_compute compute;
    void *context;
    struct checker *checker; /* NULL if every record with the source hits */
    const struct checker_hooks *hooks;
    const struct checked_queries *call;

    struct channel *channel; /* holds this round's leases; NULL if the results stay here */
    bool leases_left;        /* some will get no result, and have to be given up */
    struct buffer unsent;
    uint64_t clock_micros; /* when the computing of `unsent` began */
};

static uint64_t now_micros(void) {
    return clock_ns(CLOCK_MONOTONIC) / 1000;
}

/* Turns a failure of the cache into a warning. Only the caller's own mistakes and wishes come back. */
static status_t tolerate(pc_dataset *dataset, status_t status) {
    if (status == ST_OK || status == ST_BAD_ARGUMENT || status == ST_INTERRUPTED)
        return status;
    bool whole_cache = status == ST_UNAVAILABLE;
    if (!whole_cache && dataset->is_internal)
        return ST_OK;
    if (!whole_cache)
        dataset_blame(dataset, NO_SLICE, status);
    /* A cache at its limit takes a few values now and then, which is no news. */
    _Atomic bool *warned = status == ST_FULL || status == ST_BUSY ? &dataset->warned_full : &dataset->warned;
    if (!atomic_exchange(whole_cache ? &dataset->cache->warned : warned, true))
        cache_log(dataset->cache, "computing without the cache for now: %s", failure_text());
    return ST_OK;
}

static status_t fill(const pc_results *results) {
    pc_dataset *dataset = results->fetch.dataset;
    uint64_t micros = now_micros() - results->clock_micros;
    bool is_silent = results->channel->may_fill_silently && micros <= MAX_SILENT_FILL_MICROS &&
                     results->unsent.size <= MAX_SILENT_FILL_BYTES;
    SCOPED_CALL call = {.request = {.op = OP_FILL,
                                    .micros = micros,
                                    .no_reply = is_silent,
                                    .attachment = buffer_slice(&results->unsent)},
                        .effort = EFFORT_OPTIONAL};
    dataset_address(dataset, &call.request);
    TRY(cache_call_on(dataset->cache, results->channel, &call));
    dataset->warned = false;
    if (dataset->is_shared)
        background_wake(dataset->tracker);
    return ST_OK;
}

static status_t send_results(pc_results *results) {
    status_t status = results->unsent.size && results->channel ? fill(results) : ST_OK;
    results->leases_left |= status != ST_OK;
    results->unsent.size = 0;
    results->clock_micros = now_micros();
    /* A flush has voided the leases, which is no trouble. */
    return status == ST_NO_DATASET ? ST_OK : tolerate(results->fetch.dataset, status);
}

pc_status pc_results_set(pc_results *results, size_t index, const pc_value *value, unsigned flags) {
    return results_set_traced(results, index, NO_SLICE, value, flags);
}

status_t results_set_traced(pc_results *results, size_t index, struct slice trace, const pc_value *value,
                            unsigned flags) {
    struct fetch *fetch = &results->fetch;
    if (index >= fetch->count || !outcome_is_miss(fetch->outcomes[index]))
        return fail(ST_BAD_ARGUMENT, "result %zu was not asked for, or was given twice", index);
    struct buffer *unsent = &results->unsent;
    size_t start = unsent->size;
    TRY(outgoing_encode(fetch->dataset, unsent, fetch->queries[index], trace, value, NULL));
    /* The caller gets what a later hit would give. */
    status_t status = record_copy(slice_after(buffer_slice(unsent), start), &fetch->records[index]);
    if (status == ST_OK && results->channel && !(flags & PC_RESULT_NO_STORE) &&
        outgoing_compress(fetch->dataset, unsent, start) == ST_OK) {
        record_seal(unsent->data + start, fetch->dataset->identity.seed);
    } else {
        unsent->size = start;
        results->leases_left = true;
    }
    TRY(status);
    fetch->outcomes[index] = OUTCOME_COMPUTED;
    /* Others may be waiting for a slow result, while quick ones are better sent together. */
    bool due = unsent->size >= BATCH_BYTES || now_micros() - results->clock_micros >= SEND_AFTER_MICROS;
    return due ? send_results(results) : ST_OK;
}

void results_discard(pc_results *results) {
    results->unsent.size = 0;
    results->leases_left = true;
}

static status_t compute_misses(pc_results *results, size_t *indices) {
    const struct fetch *fetch = &results->fetch;
    size_t count = 0;
    for (size_t i = 0; i < fetch->count; i++)
        if (outcome_is_miss(fetch->outcomes[i]))
            indices[count++] = i;
    if (count == 0)
        return ST_OK;
    results->clock_micros = now_micros();
    status_t status = results->compute(results->context, indices, count, results);
    for (size_t i = 0; i < count && status == ST_OK; i++)
        if (fetch->outcomes[indices[i]] != OUTCOME_COMPUTED)
            status = dataset_blame(fetch->dataset, slice_of_bytes(fetch->queries[indices[i]].key),
                                   fail(ST_BAD_VALUE, "the function gave no value for it"));
    if (status == ST_OK)
        return send_results(results);
    /* What was computed before the failure is worth keeping. */
    struct failure failure;
    failure_save(&failure, status);
    send_results(results);
    return failure_restore(&failure);
}

/* A stale record's key is asked for again, with a lease in place of that very record. If there is no lease to
 * be had, it is computed for the caller alone. */
static status_t check_hits(pc_results *results, bool may_ask_again) {
    struct fetch *fetch = &results->fetch;
    for (size_t i = 0; results->checker && i < fetch->count; i++) {
        pc_record *record = fetch->records[i];
        if (fetch->outcomes[i] != OUTCOME_HIT || record->is_checked)
            continue;
        TRY(results->hooks->prove(results->checker, fetch->dataset, results->call, i, &record->layout,
                                  &record->is_checked));
        if (record->is_checked)
            continue;
        bool is_new = fetch->replaces[i] != record->layout.checksum;
        fetch->outcomes[i] = may_ask_again && is_new ? OUTCOME_PENDING : OUTCOME_STALE;
        fetch->replaces[i] = record->layout.checksum;
        fetch->direct_hits -= fetch->direct_hits > 0;
        fetch->records[i] = NULL;
        pc_record_free(record);
    }
    return ST_OK;
}

static status_t acquire(pc_results *results, size_t round) {
    pc_dataset *dataset = results->fetch.dataset;
    SCOPED_CALL call = {
        .request = {.op = OP_ACQUIRE, .round = round},
        .effort = EFFORT_OPTIONAL,
        .keep_channel = &results->channel,
    };
    cache_prepare_wait(dataset->cache, dataset->options.lease_timeout, &call.request);
    TRY(dataset_attach_to_store(dataset, EFFORT_OPTIONAL));
    TRY(fetch_request(&results->fetch, &call, dataset_call_to_store));
    dataset->cache->warned = false;
    return ST_OK;
}

/* No leases are to be had. Someone who may not store can still read. */
static status_t settle_without_leases(struct fetch *fetch, status_t cause) {
    struct failure failure;
    failure_save(&failure, cause);
    status_t status =
        cause == ST_UNAVAILABLE || !fetch->dataset->attached ? cause : fetch_from_daemon(fetch, dataset_call);
    if (status == ST_INTERRUPTED)
        return status;
    bool any_miss = false;
    for (size_t i = 0; i < fetch->count; i++) {
        if (fetch->outcomes[i] == OUTCOME_PENDING)
            fetch->outcomes[i] = OUTCOME_MISS;
        any_miss |= outcome_is_miss(fetch->outcomes[i]);
    }
    return any_miss ? tolerate(fetch->dataset, failure_restore(&failure)) : ST_OK;
}

/* Closing the channel frees them too, but the daemon then forgets which datasets this process has open. */
static bool release_leases(pc_results *results) {
    if (!results->channel || results->channel->fd < 0)
        return false;
    SCOPED_CALL call = {.request = {.op = OP_FILL, .release = true}, .effort = EFFORT_OPTIONAL};
    return cache_call_on(results->fetch.dataset->cache, results->channel, &call) == ST_OK;
}

/* A round that has failed does not wait for the daemon again. */
static void end_round(pc_results *results, status_t status) {
    if (status == ST_OK && (!results->leases_left || release_leases(results)))
        cache_give_back(results->fetch.dataset->cache, results->channel);
    else
        channel_free(results->channel);
    results->channel = NULL;
    results->leases_left = false;
}

static status_t run_round(pc_results *results, size_t round, size_t *indices) {
    status_t status = acquire(results, round);
    if (status != ST_OK) {
        end_round(results, status);
        if (status == ST_BAD_ARGUMENT || status == ST_INTERRUPTED)
            return status;
        TRY(settle_without_leases(&results->fetch, status));
    }
    TRY(check_hits(results, results->channel != NULL));
    return compute_misses(results, indices);
}

/* Each round stores its own leases before the next one waits for others', so batches cannot block each other.
 */
static status_t run_rounds(pc_results *results, size_t *indices) {
    for (size_t round = 0; fetch_has_pending(&results->fetch); round++) {
        status_t status = run_round(results, round, indices);
        end_round(results, status);
        TRY(status);
    }
    return ST_OK;
}

/* Leaves pending what neither the daemon nor the remote has. Of these steps' failures only an interruption
 * comes back: any other will come again when leases are asked for, and is dealt with there. */
static status_t read_first(struct fetch *fetch) {
    pc_dataset *dataset = fetch->dataset;
    struct tracker *tracker = NULL;
    status_t status = dataset->is_shared ? dataset_attach(dataset, EFFORT_OPTIONAL) : ST_OK;
    if (status == ST_OK && dataset->is_shared)
        status = tracker_open(dataset, EFFORT_OPTIONAL, &tracker);
    if (status == ST_OK)
        status = fetch_directly(fetch);
    if (status == ST_INTERRUPTED)
        return status;
    if (!tracker || !fetch_has_pending(fetch))
        return ST_OK;
    if (fetch_from_daemon(fetch, dataset_call) == ST_INTERRUPTED)
        return ST_INTERRUPTED;
    for (size_t i = 0; i < fetch->count; i++)
        fetch->outcomes[i] = fetch->outcomes[i] == OUTCOME_PENDING ? OUTCOME_MISS : fetch->outcomes[i];
    status = read_through(fetch);
    for (size_t i = 0; i < fetch->count; i++)
        fetch->outcomes[i] = outcome_is_miss(fetch->outcomes[i]) ? OUTCOME_PENDING : fetch->outcomes[i];
    return status == ST_INTERRUPTED ? status : ST_OK;
}

static status_t run(pc_results *results) {
    struct fetch *fetch = &results->fetch;
    fetch_begin(fetch);
    TRY(read_first(fetch));
    TRY(check_hits(results, true));
    if (!fetch_has_pending(fetch))
        return ST_OK;
    TRY(dataset_blame(fetch->dataset, NO_SLICE, fetch_check_keys(fetch)));
    /* These two stand outside the rounds, so that they can use the connection that holds the leases. */
    TRY(results->checker ? results->hooks->prepare(results->checker, fetch->dataset) : ST_OK);
    size_t *indices = malloc(fetch->count * sizeof *indices);
    status_t status = indices ? run_rounds(results, indices) : fail_memory();
    free(indices);
    buffer_fini(&results->unsent);
    bool has_computed = status == ST_OK && memchr(fetch->outcomes, OUTCOME_COMPUTED, fetch->count);
    return has_computed && results->checker ? results->hooks->claim(results->checker, fetch->dataset)
                                            : status;
}

status_t get_or_compute(struct checker *checker, const struct checker_hooks *hooks, pc_dataset *dataset,
                        const struct checked_queries *call, pc_compute compute, pc_record **records) {
    uint64_t few[16] = {0};
    size_t size = call->count * (sizeof *few + 1);
    uint64_t *room = size <= sizeof few ? few : calloc(1, size);
    if (!room) {
        memset((void *)records, 0, call->count * sizeof(pc_record *));
        return fail_memory();
    }
    pc_results results = {
        .fetch = {.dataset = dataset,
                  .queries = call->queries,
                  .count = call->count,
                  .effort = EFFORT_OPTIONAL,
                  .records = records,
                  .outcomes = (uint8_t *)(room + call->count),
                  .replaces = checker ? room : NULL},
        .compute = compute,
        .context = call->context,
        .checker = checker,
        .hooks = hooks,
        .call = call,
    };
    status_t status = run(&results);
    fetch_end(&results.fetch, status);
    if (room != few)
        free(room);
    return status;
}

pc_status pc_get_or_compute_many(pc_dataset *dataset, const pc_query *queries, size_t count,
                                 pc_compute compute, void *context, pc_record **records) {
    return get_or_compute(NULL, NULL, dataset, &(struct checked_queries){queries, count, .context = context},
                          compute, records);
}

pc_status pc_get_or_compute(pc_dataset *dataset, pc_query query, pc_compute compute, void *context,
                            pc_record **record) {
    return pc_get_or_compute_many(dataset, &query, 1, compute, context, record);
}
