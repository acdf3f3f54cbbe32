/* A handle on one variant. */
#pragma once

#include <jansson.h>

#include "call.h"
#include "following.h"
#include "hit_tally.h"
#include "key_list.h"
#include "scoped_handles.h"

/* See build_list.h. */
struct dataset_builds {
    bool is_ignored;                       /* the handle stands for all the variant's records */
    bool is_pinned, has_settings;          /* as in `struct reader_place` */
    bool has_built, is_own;                /* that has given a head; and a finished one */
    _Atomic(char *) project;               /* may be NULL */
    _Atomic uint64_t since;                /* as job_since() gives it, or 0 */
    _Atomic(struct build_list *) list;     /* the latest that was read */
    _Atomic(struct listed_build *) tagged; /* once it has been found finished */
    owned_list lists, upstreams;           /* all lists that were read; the handles of upstream.h */
};

struct pc_dataset {
    pc_cache *cache;
    pc_dataset_options options;
    json_t *asked_tolerance; /* by those options */
    char name[MAX_NAME_SIZE + 1];
    char prefix[FINGERPRINT_LENGTH + 1]; /* from "name@3fa2" */

    /* These four are set once, before `attached`. */
    _Atomic bool attached;
    struct identity identity;
    char *config;
    bool read_only;
    json_t *tolerance;

    struct direct *direct; /* under the process lock */
    _Atomic bool direct_worth_asking, direct_has_copies;
    struct hit_tally hits;
    _Atomic bool warned; /* that its values are computed but not stored */
    _Atomic bool warned_full, warned_unknown;
    bool is_internal, is_hurried;
    struct channel *rebuild_channel; /* while it is open, no other rebuild can start */

    bool is_shared;          /* its reads may go to the cache's remote */
    bool removes_everywhere; /* its caller sees to the remote's records of the keys that it deletes */
    _Atomic(struct tracker *) tracker; /* the cache's, once the remote has been tried */
    uint64_t kept_version;
    bool passes_over_daemon, takes_only_traced;
    bool has_fixed_base; /* which its requests expect in place of a tracker's */
    struct base fixed_base;
    int building_lock; /* see sharing_begin_build(); or -1 */

    struct {
        uint64_t state, digest, records;
    } whole; /* as dataset_digest() last found it; under the process lock */
    struct {
        struct checker *checker;
        const struct keyed_row *rows;
        size_t row_count;
    } batches; /* see checker_watch_batches() */
    struct dataset_builds builds;
};

/* A draft changes too fast for hints to be of use. */
static inline bool dataset_reads_directly(const pc_dataset *dataset) {
    return dataset->cache->direct && !dataset->options.draft;
}

/* Puts the dataset, and the key unless it is empty, before this thread's message. Returns `status`. */
status_t dataset_blame(const pc_dataset *dataset, struct slice key, status_t status);

/* Gives the handle its variant, unless another thread has done so. */
MUST_CHECK status_t dataset_set_config(pc_dataset *dataset, struct slice config, bool read_only);

/* A hurried handle waits for nothing that is in trouble. */
static inline enum effort dataset_effort(const pc_dataset *dataset, enum effort effort) {
    return dataset->is_hurried ? EFFORT_OPTIONAL : effort;
}

/* Says in a request which variant is meant. */
void dataset_name_in(const pc_dataset *dataset, struct message *request);

/* As pc_dataset_new(), with no option but these. `tag` may be NULL. */
MUST_CHECK status_t dataset_new(pc_cache *cache, const char *name, const char *config, const char *tag,
                                pc_dataset **dataset);
