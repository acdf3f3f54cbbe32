/* A build's state, and its steps. `build` and `rebuild` differ in where the records go, and in how they end.
 */
#pragma once

#include <time.h>

#include "file_sets.h"
#include "following.h"
#include "inputs.h"
#include "listing.h"
#include "plan.h"
#include "recipe.h"
#include "remarks.h"
#include "shard.h"
#include "uses.h"

enum { WITNESSES = 64 };

struct build {
    pc_cache *cache;
    const struct build_request *request;
    const struct reporter *reporter; /* the request's */
    json_t *recipe;
    struct recipe_options options; /* the recipe's */
    struct producer producer;
    struct timespec began;
    struct uses uses;
    struct file_sets sets;
    json_t *choice; /* see consult.h; NULL unless its worker has chosen the variant */
    struct function function;
    struct checker *checker; /* NULL if every record with a row's source is current */
    uint64_t row;            /* the digest of each record's TRACE_ROW */
    bool may_move;           /* to another variant, as nothing is computed yet */
    struct remarks remarks;
    struct inputs inputs;
    struct plan plan;
    /* With a remote, the first rows of all shards. Another node's records of those show whether its libraries
     * give the same values. */
    struct plan witnesses;
    pc_dataset *dataset; /* where the records go */
    pc_batch *batch;     /* NULL unless records may be on their way, as between a host's rounds */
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
    size_t part, parts; /* see turns.h */
    size_t rows_read, computed, pruned;
};

/* Takes over the recipe, starts its producer, and opens the variant that it gives. Call build_fini() even if
 * this fails. */
MUST_CHECK status_t build_init(struct build *build, pc_cache *cache, const struct build_request *request,
                               const char *name, json_t *recipe);
void build_fini(struct build *build);
/* Turns to another variant of the same name. Takes over the config, which is NULL without memory. */
MUST_CHECK status_t build_reopen(struct build *build, char *config);

/* Reads the manifests, or the host's next round, into the plan, and rejects the rows that are bad in
 * themselves. Fails if that leaves none. */
MUST_CHECK status_t build_read(struct build *build);
/* Fails if the first round has nothing but bad rows. */
MUST_CHECK status_t build_check_any_good(const struct build *build);
/* Finds the rows whose records are up to date. While the build `may_move`, ST_MISS says that a spot check has
 * ruled the variant out. */
MUST_CHECK status_t build_skip_unchanged(struct build *build);
void build_forget_unchanged(struct build *build);
/* Computes and stores the others. When it is interrupted it stores what it has. */
MUST_CHECK status_t build_compute(struct build *build);
/* Drops the records of rejected rows and, with `prune`, those that only a replaced or dropped build held. */
MUST_CHECK status_t build_drop_old(struct build *build, bool prune);
/* Drops the records of no row, which an interrupted rebuild may have left in the draft. */
MUST_CHECK status_t build_drop_strangers(struct build *build);
/* Fails if a record that this run has stored is gone. */
MUST_CHECK status_t build_confirm_stored(struct build *build);
/* Drops the records that this run has stored, in the remote too. */
MUST_CHECK status_t build_drop_stored(struct build *build);

/* Fails with the reason why the entry has no recipe that this user may run. */
MUST_CHECK status_t build_refuse_recipe(const json_t *entry, const struct reporter *reporter);
/* Moves the process to a stored recipe's directory and environment. */
MUST_CHECK status_t build_enter_recipe(const json_t *recipe, bool manifests_given);

/* Computes some of the rows again, and holds them against the records of that variant. */
MUST_CHECK status_t build_recompute(struct build *build, const char *fingerprint,
                                    const struct recompute_request *request, size_t *recomputed);

/* Writes the records of the shard's rows. */
MUST_CHECK status_t build_write_pack(struct build *build, const char *path);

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
/* Fails if rows were rejected, unless --skip-bad lets that pass. */
MUST_CHECK status_t build_verdict(const struct build *build);
