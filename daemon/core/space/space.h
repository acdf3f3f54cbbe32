/* Keeps the cache within its size, its share of the disk and its share of descriptors.
 *
 * A full cache keeps what came first. Epochs are shuffled, so that gives a steady share of hits, while making
 * room for each new result would give almost none. */
#pragma once

#include "variant.h"

/* The size of all data files. */
uint64_t space_used(const struct core *core);

struct admission {
    struct generation *target;
    size_t bytes;
    bool is_result;          /* of a lease: its client can do without storing it */
    bool is_of_build;        /* it can wait for room, as its client goes on where it stopped */
    struct buffer *notice;   /* gets what was evicted */
    struct variant *awaited; /* set with ST_BUSY */
};

/* Makes room for a write. ST_FULL if there is none, and ST_BUSY if there will be once the awaited variant has
 * been compacted. */
MUST_CHECK status_t space_admit(struct admission *write);

/* What clients have fetched from a remote gives way to the daemon's own files, and to a write of `coming`
 * bytes. */
void space_trim_fetched(struct core *core, size_t coming);

/* Counts a write that failed with ST_FULL, and keeps this thread's message for the status. */
void space_count_refusal(struct core *core);

/* Closes the files of the least recently used generations while too many are open. They reopen on their next
 * use. */
void space_limit_open(struct core *core, const struct generation *in_use);

/* Whether small results will be admitted in the next moments, with nothing evicted or copied for them. */
bool space_is_ample(const struct core *core);

/* Eviction drops whole variants that a miss would compute again, and that no client has open. Dropping single
 * records would thrash, since an epoch reads each once in a new order.
 *
 * Of those that have been unused for `idle_seconds`, this gives the one that was used least recently, with
 * any that have only evidence first; or NULL. `spared` may be NULL. */
struct variant *eviction_choose(const struct core *core, const struct variant *spared, uint64_t idle_seconds);
/* Says so in the log and in `notice`, which is for the client. `limit` names what it makes room under. */
MUST_CHECK status_t eviction_drop(struct variant *variant, const char *limit, struct buffer *notice);
/* Drops the variants that have only evidence, and that nobody has used for a week. */
void eviction_drop_unused_evidence(struct core *core);
