/* The core's own state, shared by its files. */
#pragma once

#include <sys/queue.h>

#include "clock.h"
#include "runtime.h"

enum { LEASE_BUCKETS = 16384 };

LIST_HEAD(lease_bucket, lease);

struct core {
    struct core_options options;
    struct runtime *runtime;
    struct settings settings;
    uid_t uid;
    TAILQ_HEAD(, variant) variants;
    size_t variant_count;
    size_t unreadable_count; /* variants whose metadata could not be read */
    struct {
        uint64_t refused_writes, evicted;
        struct failure last_refusal;
        uint64_t refusal_logged_ms;
        uint64_t disk_free, measured_ms;
        uint64_t fetched_bytes, scanned_ms;
    } space;
    uint64_t checked_ms, check_count;
    bool checking, renewing;
    struct job renewal; /* of the directory's claim */
    uint64_t last_id;   /* of a generation or a revision */
    struct writer *writer;
    struct lease_bucket leases[LEASE_BUCKETS];
    LIST_HEAD(, lease_holder) silent_holders; /* those with a `silent_lease` */
    uint64_t silent_grants;
    size_t unsynced_bytes; /* in filled leases */
    TAILQ_HEAD(, waiter) waiting, woken;
    size_t queued_bytes; /* in all the writer's changes */
    LIST_HEAD(, client) clients;
    size_t client_count, snapshot_count;
    uint64_t started_ms;
    uint64_t counters_saved_ms;
    bool stopping;
};

static inline void core_submit(struct core *core, enum lane lane, struct job *job) {
    core->runtime->submit(core->runtime, lane, job);
}

static inline void core_tick_within(struct core *core, uint64_t ms) {
    core->runtime->tick_within(core->runtime, ms);
}

/* Taken from the clock, so that a client never sees one id twice, even across a flush and a restart. */
static inline uint64_t core_new_id(struct core *core) {
    return core->last_id = larger(core->last_id + 1, clock_wall_micros());
}
