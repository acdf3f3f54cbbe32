/* What computes a build's values: how to start its workers, and what its first one said of itself. */
#pragma once

#include "builder.h"
#include "files.h"
#include "launcher.h"
#include "text.h"
#include "worker.h"

struct producer;

/* One kind of producer. Each has a file in producers/, and a place in PRODUCERS. */
struct producer_type {
    const char *option; /* that chooses it */
    size_t option_at;   /* in struct recipe_options */

    /* Refuses unfit options if it is chosen, and its own options if another is. May be NULL. */
    status_t (*check)(const struct recipe_options *options, bool is_chosen);
    /* Sets the producer's `program`, and its `argv` from the second word on. */
    status_t (*compose)(struct producer *producer, const struct recipe_options *options);
    const char *advice; /* for when its worker dies as it starts */

    double row_timeout; /* the default, in seconds */
    bool uses_all_cpus; /* by default */
    /* It is given many rows at once, answers at their end, and times them itself. */
    bool works_in_chunks;
    /* It calls Python code, whose parameters are filled from columns and settings. See consult.h. Any other
     * gets the text.
     */
    bool calls_function;
    bool takes_phonemes; /* as its text, so that such a column is the one to read */
    /* Its option's value stands for the manifests. Its greeting names the "manifest" that it has made of
     * that, the "audio" pattern, the "part" that it computes, which names the dataset, and all "parts". */
    bool brings_rows;
};

#define PRODUCERS(X) X(coqui) X(espeak) X(ipa) X(python) X(exec)
#define PRODUCER_CHOICE "--espeak VOICE, --ipa, --python MODULE:FUNCTION, --exec COMMAND or --coqui CONFIG"
#define PRODUCER_OPTION(name) .option = #name, .option_at = offsetof(struct recipe_options, name)

#define X(name) extern const struct producer_type producer_##name;
PRODUCERS(X)
#undef X

/* The value of the option that chooses it, or NULL. */
const char *producer_argument(const struct producer_type *type, const struct recipe_options *options);
/* The first one that the options name, or NULL. */
const struct producer_type *producer_named_in(const struct recipe_options *options);

struct producer {
    const struct producer_type *type;
    pc_cache *cache;
    const struct build_host *host; /* may be NULL */
    const struct reporter *reporter;
    struct path program;
    struct formatted word; /* room for one of its arguments */
    const char *argv[16];
    struct local_rank rank;
    size_t jobs, threads; /* the second is each worker's share of the CPUs */
    json_t *devices;      /* see devices.h; the workers take them in turn */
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
/* As worker_reply(), but passes on what the worker has to "say". */
MUST_CHECK status_t producer_reply(const struct producer *producer, struct worker *worker, json_t **reply,
                                   struct slice *packed);

/* Has the first worker answer a request that is no row, while no pool runs. Releases `request`, which is NULL
 * without memory. */
MUST_CHECK status_t producer_ask(struct producer *producer, json_t *request, json_t **reply);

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
