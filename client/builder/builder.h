/* Computes a dataset's records from manifests, with a producer's worker processes. */
#pragma once

#include <jansson.h>

#include "host.h"
#include "reporter.h"
#include "value_options.h"

/* Options that decide the records, and so belong to the recipe, as do VALUE_OPTIONS. Their columns are the
 * same. */
#define RECIPE_OPTIONS(X) \
    X(espeak, "espeak", 0, "VOICE", "producer: phonemize the text with espeak-ng") \
    X(ipa, "ipa", 0, NULL, "producer: the text is phonemes already; look up their IDs") \
    X(python, "python", 0, "MODULE:FUNCTION", \
      "producer: call this, or an instance of a class, with columns") \
    X(exec, "exec", 0, "COMMAND", "producer: a line of text in, a line of integers out") \
    X(coqui, "coqui", 0, "CONFIG", "producer: Coqui TTS, for the rows and values of its config.json") \
    X(part, "part", 0, "PART", "with --coqui: only phonemes, pitch or energy") \
    X(adopt, "adopt", 0, NULL, "with --coqui: trust its cache folders for what is missing") \
    X(symbols, "symbols", 0, "FILE", "with --espeak or --ipa: a list, or a Piper voice's JSON") \
    X(blank, "blank", 0, "SYMBOL", "with --espeak or --ipa: put this around every symbol") \
    X(bos, "bos", 0, "SYMBOL", "with --espeak or --ipa: start with this, as in --bos ^") \
    X(eos, "eos", 0, "SYMBOL", "with --espeak or --ipa: end with this, as in --eos '$'") \
    X(audio, "audio", 0, "PATTERN", "with --python: the `audio` path, as in 'wavs/{key}.wav'") \
    X(load, "load", 0, "MODULE:FUNCTION", \
      "with --python: gives more columns, ahead of time on other threads") \
    X(config, "config", 0, "FILE", "JSON settings, for the config and the function's parameters") \
    X(layout, "layout", 0, "NAME", "the manifest's layout, as in colon; a wrong name lists them") \
    X(columns, "columns", 0, "LIST", "the manifest's columns, as in key,speaker,text") \
    X(key, "key", 0, "PATTERN", "make the key of columns, as in '{path}:{offset}'") \
    X(encoding, "encoding", 0, "NAME", "the manifest's encoding, as in latin1")

/* Options of one run. A recipe keeps them as defaults. */
#define RUN_OPTIONS(X) \
    X(jobs, "jobs", 'j', "N", "worker processes (default: all CPUs for --espeak, else 1)") \
    X(devices, "devices", 0, "LIST", "with --python: a worker for each GPU, as in 0,1 or all") \
    X(batch_size, "batch-size", 0, "N", "with --python: call it with lists of up to N rows") \
    X(max_tokens, "max-tokens", 0, "N", "with --python: the most that a padded batch's lengths add up to") \
    X(length, "length", 0, "COLUMN", "sort the rows of batches by this column, or by the size of `audio`") \
    X(load_threads, "load-threads", 0, "N", "each worker's threads for --load (default 4 to 8)") \
    X(row_timeout, "row-timeout", 0, "SECONDS", \
      "when a producer counts as hung (default 30 for --espeak, else 300)") \
    X(strict, "strict", 0, NULL, "with --espeak or --ipa: look for known defects in stored rows too") \
    X(lenient, "lenient", 0, NULL, "with --espeak or --ipa: store rows with known defects") \
    X(allow_random, "allow-random", 0, NULL, \
      "with --python or --coqui: keep a random function's first values") \
    X(allow_padding, "allow-padding", 0, NULL, "with --python: keep values that depend on their batch") \
    X(skip_bad, "skip-bad", 0, NULL, "succeed without the bad rows")

/* A recipe keeps them as they were typed. So each is a text, "" for a flag, or NULL. */
struct recipe_options {
    RECIPE_OPTIONS(OPTION_FIELD)
    RUN_OPTIONS(OPTION_FIELD)
    union {
        struct value_options values;
        struct {
            VALUE_OPTIONS(OPTION_FIELD)
        };
    };
};

/* Why a row would be computed: the constant, its name in JSON, and for people. */
#define REASONS(X) \
    X(NEW, "new", "new") \
    X(ROW, "changed_row", "with a changed row or file") \
    X(INPUT, "changed_input", "that read something which has changed") \
    X(VARIANT, "new_variant", "for a new variant, as the code or the settings have changed")

enum reason {
#define X(constant, name, text) REASON_##constant,
    REASONS(X)
#undef X
        REASON_COUNT
};

struct build_summary {
    const pc_dataset *dataset;
    size_t rows, stored, unchanged, repeated, rejected; /* the first is the sum of the others */
    size_t computed, pruned;
    const size_t *reasons; /* after a dry run; else NULL */
    const char *tag;       /* NULL for rows that are only some of a dataset's */
    const json_t *head;    /* NULL if the build is not listed */
    struct slice handed;   /* a task's inputs and rows, as notes */
};

/* Where a host's rows come from. Each part may be empty. */
struct row_origin {
    const char *manifest;
    const char *site;     /* the call, as in "/project/build.py:main#1" */
    const char *command;  /* that runs the host again, for people */
    const char *program;  /* the same, as a JSON array of words */
    struct slice dataset; /* as a trace names it */
    uint64_t dataset_digest;
    const char *definitions; /* that the call's arguments reach, as in python_worker.h */
};

struct recompute_request {
    size_t rows;
    /* Called for each row whose value is no longer the stored one. */
    void (*differs)(void *context, struct slice key, const char *how);
    void *context;
    const struct reporter *reporter;
    /* For a host: {"name", "fingerprint", "config", "tag"} of what is to be compared, and a call once it is.
     */
    const json_t *asked;
    void (*answer)(void *context, size_t recomputed);
};

struct build_request {
    const char *name;
    char *const *manifests;
    size_t manifest_count;
    struct recipe_options options;   /* a rebuild takes RUN_OPTIONS alone */
    const char *const *depends;      /* ends with NULL; may be NULL; not for a rebuild */
    const char *shard, *output;      /* not for a rebuild; each may be NULL */
    const char *tag;                 /* not for a rebuild; may be NULL */
    bool prune, check_only, dry_run; /* not for a rebuild */
    bool is_task;                    /* its caller lists the rows of all tasks as one build */
    struct row_origin origin;
    /* For a host that `verify --recompute` has started: if this is the build in question, it only compares.
     * It goes with `dry_run`. */
    const struct recompute_request *recompute;
    bool expects_others;           /* the host's rows are only some of the dataset's */
    bool restart;                  /* for a rebuild */
    const struct build_host *host; /* in place of manifests and a producer's option; not for a rebuild */
    const struct reporter *reporter;
    /* Called for each dataset once its rows are settled, before any failure for the bad ones. */
    void (*summary)(void *context, const struct build_summary *summary);
    void *context;
};

/* False for a producer that brings its own rows, and names its datasets itself. */
bool builder_takes_manifests(const struct recipe_options *options);

/* Computes what is missing or stale. */
MUST_CHECK status_t builder_update(pc_cache *cache, const struct build_request *request);
/* Computes everything again from the stored recipe, and swaps it in. The process moves to the recipe's
 * directory, and takes on its $PYTHONPATH. */
MUST_CHECK status_t builder_rebuild(pc_cache *cache, const struct build_request *request);

/* What the tasks of one build have handed over. */
struct task_rows {
    struct slice inputs, rows;
    size_t bad;
};

/* Lists and publishes that build, and completes the head, which is one of theirs. */
MUST_CHECK status_t builder_end_tasks(pc_cache *cache, pc_dataset *dataset, const char *tag, json_t *head,
                                      const struct task_rows *tasks);

/* Computes stored rows of the variant with this entry in the status again, and changes nothing. The process
 * moves as for a rebuild. */
MUST_CHECK status_t builder_recompute(pc_cache *cache, const json_t *entry,
                                      const struct recompute_request *request, size_t *recomputed);
