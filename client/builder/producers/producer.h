/* What computes a build's values: how to start its workers, and what its first one said of itself. */
#pragma once

#include <stdlib.h>

#include "json_fields.h"
#include "placement.h"
#include "producer_types.h"
#include "worker.h"

struct producer {
    const struct producer_type *type;
    pc_cache *cache;
    const struct build_host *host; /* may be NULL */
    const struct reporter *reporter;
    struct worker_command command;
    struct local_rank rank;
    size_t jobs, threads; /* the second is each worker's share of the CPUs */
    json_t *devices;      /* see placement.h; the workers take them in turn */
    size_t batch_size;    /* 0 unless the function takes lists */
    double max_tokens;    /* 0 for no limit */
    uint64_t row_timeout_ms;
    json_t *tolerance;                      /* for the config; may be NULL */
    bool needs_lower_case, says_lower_case; /* its rows do, and its config; see lower_case.h */
    json_t *settings;                       /* from --config; may be NULL */
    json_t *setup;                          /* the first line for a worker that calls a function */
    /* One for each job. Those that run are introduced and idle, for a pool to take over. */
    struct worker *workers;
    json_t *hello;
};

/* Starts the first worker. Call producer_fini() even if this fails. */
MUST_CHECK status_t producer_init(struct producer *producer, const struct recipe_options *options,
                                  pc_cache *cache, const struct build_request *request);
void producer_fini(struct producer *producer);

MUST_CHECK status_t producer_start(struct producer *producer, size_t number);
/* As worker_reply(), but passes on what the worker has to "say", and keeps its "exit_cause". */
MUST_CHECK status_t producer_reply(const struct producer *producer, struct worker *worker, json_t **reply,
                                   struct slice *packed);

/* Has the first worker answer a request that is no row, while no pool runs. Releases `request`, which is NULL
 * without memory. */
MUST_CHECK status_t producer_ask(struct producer *producer, json_t *request, json_t **reply);
/* While no pool runs, gives each worker that has stayed this request, and waits for its reply. */
void producer_tell_all(struct producer *producer, const char *line);

/* Digests travel in JSON as hex. */
static inline uint64_t field_hex(const json_t *object, const char *key) {
    return strtoull(field_text(object, key), NULL, 16);
}

/* Whether its workers have several rows in hand at a time, so that a crash says little of any one. */
static inline bool producer_works_ahead(const struct producer *producer) {
    return producer->batch_size || json_is_true(json_object_get(producer->hello, "loads"));
}

/* As for Python's precompute, whose function is memoized. The build then only deals out the rows. */
static inline bool producer_stores_itself(const struct producer *producer) {
    return json_is_true(json_object_get(producer->hello, "stores_itself"));
}

/* The dataset's config, for the caller to free. NULL without memory. */
char *producer_config(const struct producer *producer);

/* Refuses a later worker that failed to start, or that runs other code than the first. */
MUST_CHECK status_t producer_check_hello(const struct producer *producer, const json_t *hello);

/* Loading a model may take much longer than one row. */
static inline uint64_t producer_start_ms(const struct producer *producer) {
    return larger(producer->row_timeout_ms, 300000);
}
