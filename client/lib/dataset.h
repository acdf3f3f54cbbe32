/* A handle on one variant. */
#pragma once

#include "call.h"
#include "hit_tally.h"

struct pc_dataset {
    pc_cache *cache;
    pc_dataset_options options;
    char name[MAX_NAME_SIZE + 1];
    char prefix[FINGERPRINT_LENGTH + 1]; /* from "name@3fa2" */

    /* These four are set once, before `attached`. */
    _Atomic bool attached;
    struct identity identity;
    char *config;
    bool read_only;
    double tolerance;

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

    struct {
        uint64_t state, digest;
    } whole; /* as dataset_digest() last found it; under the process lock */
    struct {
        struct checker *checker;
        const struct keyed_row *rows;
        size_t row_count;
    } batches; /* see checker_watch_batches() */
};

/* A draft changes too fast for hints to be of use. */
static inline bool dataset_reads_directly(const pc_dataset *dataset) {
    return dataset->cache->direct && !dataset->options.draft;
}

/* A table from another place is of a directory that the path no longer names. */
static inline uint64_t dataset_place(const pc_dataset *dataset) {
    return place_glance(&dataset->cache->place, &dataset->cache->endpoint);
}

/* Makes sure that the handle has its identity. ST_NO_DATASET if the name has no variant yet. */
MUST_CHECK status_t dataset_attach(pc_dataset *dataset, enum effort effort);
/* As dataset_attach(), but a new name gets the variant without a config, and a read-only handle is refused.
 */
MUST_CHECK status_t dataset_attach_to_store(pc_dataset *dataset, enum effort effort);

void dataset_address(const pc_dataset *dataset, struct message *request);
/* Sends a request about the attached variant. */
MUST_CHECK status_t dataset_call(pc_dataset *dataset, struct call *call);
/* As dataset_call(), creating the variant if it does not exist. */
MUST_CHECK status_t dataset_call_to_store(pc_dataset *dataset, struct call *call);

/* Puts the dataset, and the key unless it is empty, before this thread's message. Returns `status`. */
status_t dataset_blame(const pc_dataset *dataset, struct slice key, status_t status);
