/* The kinds of producer, and the command line that starts a worker of each. */
#pragma once

#include "builder.h"
#include "files.h"
#include "text.h"

struct worker_command {
    struct path program;
    struct short_text timeout_ms; /* for a worker that times its rows itself */
    const char *argv[16];         /* the first is the `program` */
};

struct producer_type {
    const char *option; /* that chooses it */
    size_t option_at;   /* in struct recipe_options */

    /* Refuses unfit options if it is chosen, and its own options if another is. May be NULL. */
    status_t (*check)(const struct recipe_options *options, bool is_chosen);
    /* Sets the `program`, and `argv` from the second word on. */
    void (*compose)(struct worker_command *command, const struct recipe_options *options);
    const char *advice; /* for when its worker dies as it starts */

    double row_timeout; /* the default, in seconds */
    bool uses_all_cpus; /* by default */
    /* It is given many rows at once, answers at their end, and times them itself. */
    bool works_in_chunks;
    /* It calls Python code, whose parameters are filled from columns and settings. See python_worker.h. Any
     * other gets the text.
     */
    bool calls_function;
    bool takes_phonemes; /* as its text, so that such a column is the one to read */
    /* Its option's value stands for the manifests. Its greeting names the "manifest" that it has made of
     * that, the "audio" pattern, the "part" that it computes, which names the dataset, and all "parts". */
    bool brings_rows;
};

extern const struct producer_type producer_espeak, producer_exec;

/* The value of the option that chooses it, or NULL. */
const char *producer_argument(const struct producer_type *type, const struct recipe_options *options);
/* The first one that the options name, or NULL. */
const struct producer_type *producer_named_in(const struct recipe_options *options);
/* Fails unless they name exactly one, and all go with it. */
MUST_CHECK status_t producer_choose(const struct recipe_options *options, const struct producer_type **type);
