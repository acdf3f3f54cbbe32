/* Requests that wait for someone else's lease, or for a variant's copy. A woken one starts over, and then
 * finds the result, takes the lease, or waits again. */
#pragma once

#include "state.h"

/* A waiting client hears from the daemon this often, and so can tell slow work from a frozen daemon. */
enum { MAX_WAIT_MS = 1000 };

struct waiter {
    TAILQ_ENTRY(waiter) link;
    uint64_t key_hash; /* for a copy, the variant's seed */
    uint64_t thread, blocking_thread;
    uint64_t deadline_ms;
    void (*resume)(struct waiter *waiter);
};

void waiters_add(struct core *core, struct waiter *waiter);

/* Only marks them, so it is safe in the middle of anything. */
void waiters_wake(struct core *core, uint64_t key_hash);
/* Restarts those that are woken. */
void waiters_resume(struct core *core);
/* Wakes and restarts those whose time is up. */
void waiters_tick(struct core *core);

/* Whether `blocking_thread` is `thread`, or waits for it through any chain of others. */
bool waiters_would_deadlock(const struct core *core, uint64_t thread, uint64_t blocking_thread);
