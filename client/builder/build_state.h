/* A build's state. `build` and `rebuild` differ in where the records go, and in how they end. */
#pragma once

#include "builds.h"
#include "file_sets.h"
#include "inputs.h"
#include "plan.h"
#include "recipe.h"
#include "uses.h"

/* See listing.h. */
struct listing {
    bool is_kept; /* false for rows that are only some of a dataset's, and for a mere check */
    bool is_open;
    json_t *head; /* with the tag, and what else is known before the rows; in the end as it is stored */
    char *tag;
    uint64_t settled;        /* see note_file() */
    struct buffer manifests; /* a NOTE_MANIFEST for each that is a file, as it was before it was read */
    struct buffer handed;    /* for a task: its inputs' notes, and then its rows */
};

struct build {
    pc_cache *cache;
    const struct build_request *request;
    const struct reporter *reporter; /* the request's */
    json_t *recipe;
    struct recipe_options options; /* the recipe's */
    struct producer producer;
    struct uses uses;
    struct file_sets sets;
    json_t *choice; /* see python_worker.h; NULL unless its worker has chosen the variant */
    struct function function;
    struct checker *checker; /* NULL if every record with a row's source is current */
    uint64_t row;            /* the digest of each record's TRACE_ROW */
    bool may_move;           /* to another variant, as nothing is computed yet */
    struct inputs inputs;
    struct plan plan;
    struct plan witnesses; /* see host.h */
    pc_dataset *dataset;   /* where the records go */
    pc_batch *batch;       /* NULL unless records may be on their way, as between a host's rounds */
    bool has_stored, began_empty;
    struct shard shard;
    struct listing listing;
    char *corpus; /* for the config; NULL unless the rows have the keys of another corpus */
    size_t reasons[REASON_COUNT];
    json_t *published;    /* the remote's entry for the variant as the build began; may be NULL */
    pc_key_list *dropped; /* NULL without a remote */
    bool check_only, skip_bad;
    bool leaves_note;   /* a host has no recipe to put in the place of the command's */
    bool has_more_rows; /* in the host's next round */
    size_t part, parts; /* see rounds.c */
    size_t rows_read, computed, pruned;
};

/* Starts the recipe's producer, and opens the variant that it gives. Call build_fini() even if
 * this fails. */
MUST_CHECK status_t build_init(struct build *build, pc_cache *cache, const struct build_request *request,
                               const char *name, json_t *recipe);
void build_fini(struct build *build);
#define SCOPED_BUILD SCOPED(build_fini) struct build

/* Turns to another variant of the same name. Takes over the config, which is NULL without memory. */
MUST_CHECK status_t build_reopen(struct build *build, char *config);

/* A new handle on a variant of the same name, with this config and these options. */
MUST_CHECK status_t build_open_variant(const struct build *build, const char *config,
                                       pc_dataset_options options, pc_dataset **dataset);
/* Whether the entry's config is the build's, apart from its files. */
bool build_is_sibling(const struct build *build, const json_t *entry);

/* Takes over the facts, and drops the checker of the earlier function. */
void build_set_function(struct build *build, struct function function);
/* For any producer with a checker: the evidence of a variant that has only this build's records. */
json_t *build_evidence(struct build *build);
/* Where the names of the build's files lead. `room` has to outlast it. */
struct origin build_origin(const struct build *build, struct path *room);

/* ST_OK in place of one status that is no failure here. */
MUST_CHECK static inline status_t unless(status_t harmless, status_t status) {
    return status == harmless ? ST_OK : status;
}

static inline size_t build_records(const struct build *build) {
    return build->plan.counts[ROW_STORED] + build->plan.counts[ROW_UNCHANGED] +
           build->plan.counts[ROW_LACKING];
}

/* The note for `status` and `rebuild`, for the caller to free. NULL without memory. */
char *build_note(const struct build *build, bool finished);
/* Stores that note, if there is a dataset that this user may change. */
MUST_CHECK status_t build_annotate(const struct build *build, bool finished);

/* Tells a host how many rows are settled. */
void build_advance(const struct build *build);
/* Tells the caller what became of the rows. */
void build_summarize(const struct build *build);
/* Fails if the first round has nothing but bad rows. */
MUST_CHECK status_t build_check_any_good(const struct build *build);
/* Fails if rows were rejected, unless --skip-bad lets that pass. */
MUST_CHECK status_t build_verdict(const struct build *build);
