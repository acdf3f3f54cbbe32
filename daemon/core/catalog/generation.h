/* A generation is one LMDB environment of a variant's records. It is a counted reference, since jobs and
 * queued writes outlive a flush. */
#pragma once

#include <sys/queue.h>

#include "environment.h"
#include "key_filter.h"

struct generation {
    struct variant *variant;
    size_t references;
    uint64_t id;
    struct environment *environment;
    struct totals totals;
    struct key_filter keys; /* complete only if this daemon has seen the generation empty */
    struct hints *hints;    /* NULL until a client asks for direct reads */
    uint64_t fill_due_ms;   /* 0 while the hints are up to date */
    struct buffer unhinted; /* the keys that were written since the last fill, each behind its size */
    size_t unhinted_count;
    bool needs_scan; /* they are too many to list */
    bool filling;
    bool has_warned; /* that it can have no table */
    size_t queued_changes;
    LIST_HEAD(, change) direct_writes; /* puts and deletes on their way, as against leases' results */
    size_t lease_count;
    size_t unsynced_count;    /* of those, the filled ones */
    struct failure last_fill; /* how the last commit of a lease's result went */
    uint64_t committed_ms;
    bool damaged;
    _Atomic bool retired;
};

/* Starts with one reference, or is NULL without memory. An `id` of 0 picks a new one. */
struct generation *generation_new(struct variant *variant, uint64_t id);
struct generation *generation_retain(struct generation *generation);
void generation_release(struct generation *generation);

/* For the write lane, once no metadata names it. */
MUST_CHECK status_t generation_remove_files(const struct generation *generation);

/* Accepts NULL. */
static inline bool generation_holds_files(const struct generation *generation) {
    return generation && (generation->hints || environment_is_open(generation->environment));
}

/* Whether anything but its variant refers to one that is in service. */
static inline bool generation_is_in_use(const struct generation *generation) {
    return generation->references > 1;
}
