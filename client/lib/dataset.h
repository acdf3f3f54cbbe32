/* A handle on one variant. */
#pragma once

#include <jansson.h>

#include "call.h"
#include "hit_tally.h"
#include "upstream.h"

/* See build_list.h. */
struct dataset_builds {
    bool is_ignored;                          /* the handle stands for all the variant's records */
    bool is_pinned, has_settings;             /* as in `struct reader_place` */
    bool has_built, is_own;                   /* that has given a head; and a finished one */
    _Atomic(char *) project;                  /* may be NULL */
    _Atomic uint64_t since;                   /* as job_since() gives it, or 0 */
    _Atomic(struct build_list *) list, lists; /* the latest that was read, and all */
    _Atomic(struct listed_build *) tagged;    /* once it has been found finished */
    upstream_list upstreams;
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

    bool is_shared;              /* its reads may go to the cache's remote */
    bool removes_everywhere;     /* its caller sees to the remote's records of the keys that it deletes */
    _Atomic(struct link *) link; /* the cache's, once the remote has been tried */
    uint64_t kept_version;
    bool passes_over_daemon, takes_only_traced;
    bool has_fixed_base; /* which its requests expect in place of a link's */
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

/* Makes sure that the handle has its identity. ST_NO_DATASET if the name has no variant yet. */
MUST_CHECK status_t dataset_attach(pc_dataset *dataset, enum effort effort);
/* As dataset_attach(), but a new name gets the variant without a config, and a read-only handle is refused.
 */
MUST_CHECK status_t dataset_attach_to_store(pc_dataset *dataset, enum effort effort);

/* As pc_dataset_count() and pc_key_list_add_all(), for all the variant's records. */
MUST_CHECK status_t dataset_count_stored(pc_dataset *dataset, uint64_t *records);
MUST_CHECK status_t key_list_add_stored(pc_key_list *list, pc_dataset *dataset);
/* Into byte order. */
MUST_CHECK status_t key_list_sort(pc_key_list *list);
void key_list_clear(pc_key_list *list);

void dataset_address(const pc_dataset *dataset, struct message *request);
/* Sends a request about the attached variant. If the daemon's records are of another version of the remote
 * than this job's, a read gives ST_NO_DATASET and a write ST_BUSY. */
MUST_CHECK status_t dataset_call(pc_dataset *dataset, struct call *call);
/* As dataset_call(), creating the variant if it does not exist. */
MUST_CHECK status_t dataset_call_to_store(pc_dataset *dataset, struct call *call);

/* Puts the dataset, and the key unless it is empty, before this thread's message. Returns `status`. */
status_t dataset_blame(const pc_dataset *dataset, struct slice key, status_t status);
