/* The library's calls on a variant's metadata, and its named locks, for this project's own programs. This
 * header is not installed. Unless it `persists`, a call waits no longer for a daemon in trouble than
 * pc_get_or_compute() does, and then gives ST_UNAVAILABLE. */
#pragma once

#include <jansson.h>

#include "bytes.h"
#include "phonocache.h"

/* The daemon's variants of this name, oldest first, or with a `fingerprint` those that start with it: an
 * array, maybe empty, for the caller to release. Each is an entry of the status, with these too:
 *   "evidence"   absent if it has none
 *   "may_store"  for this user
 *   "is_open"    in some process
 *   "is_hidden"  it has had nothing but evidence or a first draft, so the status leaves it out
 *   "release"    1 or 2 if 0.1.0 or 0.2.0 may have written its records, and otherwise absent */
MUST_CHECK status_t variants_describe(pc_cache *cache, const char *name, const char *fingerprint,
                                      bool persists, json_t **entries);

/* Replaces the variant's evidence, an object of at most 1 MiB, and returns once that is on disk. Its builds
 * are joined with the earlier ones. If there is no such variant, it is created, and is hidden until it gets a
 * record or a note. */
MUST_CHECK status_t variant_set_evidence(pc_dataset *dataset, const json_t *evidence);

struct lock;

/* Takes this user's lock of that name, until cache_unlock() or the end of the process or the daemon. A forked
 * child does not hold it. The caller goes on as a second holder if this thread holds it already, if the
 * holder waits for this thread through any locks and leases, or once the holder has had it for
 * `timeout_seconds`. 0 means the default of `lease_timeout`. On failure `*lock` is NULL. */
MUST_CHECK status_t cache_lock(pc_cache *cache, const char *name, double timeout_seconds, struct lock **lock);
/* Never waits, and leaves this thread's message as it is. Accepts NULL. */
void cache_unlock(struct lock *lock);

static inline void lock_end(struct lock **lock) {
    cache_unlock(*lock);
}

#define HELD_LOCK SCOPED(lock_end) struct lock
