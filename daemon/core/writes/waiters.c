#include "waiters.h"

#include "clock.h"

static void tick_at(struct core *core, uint64_t deadline_ms, uint64_t now) {
    core_tick_within(core, deadline_ms > now ? deadline_ms - now : 0);
}

void waiters_add(struct core *core, struct waiter *waiter) {
    TAILQ_INSERT_TAIL(&core->waiting, waiter, link);
    tick_at(core, waiter->deadline_ms, clock_ms());
}

static void wake(struct core *core, struct waiter *waiter) {
    TAILQ_REMOVE(&core->waiting, waiter, link);
    TAILQ_INSERT_TAIL(&core->woken, waiter, link);
}

void waiters_wake(struct core *core, uint64_t key_hash) {
    for (struct waiter *waiter = TAILQ_FIRST(&core->waiting), *next; waiter; waiter = next) {
        next = TAILQ_NEXT(waiter, link);
        if (waiter->key_hash == key_hash)
            wake(core, waiter);
    }
}

void waiters_resume(struct core *core) {
    for (struct waiter *waiter; (waiter = TAILQ_FIRST(&core->woken));) {
        TAILQ_REMOVE(&core->woken, waiter, link);
        waiter->resume(waiter);
    }
}

void waiters_tick(struct core *core) {
    uint64_t now = clock_ms();
    for (struct waiter *waiter = TAILQ_FIRST(&core->waiting), *next; waiter; waiter = next) {
        next = TAILQ_NEXT(waiter, link);
        if (waiter->deadline_ms <= now)
            wake(core, waiter);
        else
            tick_at(core, waiter->deadline_ms, now);
    }
    waiters_resume(core);
}

bool waiters_would_deadlock(const struct core *core, uint64_t thread, uint64_t blocking_thread) {
    /* The bound is for clients that give several waiters one name. */
    for (size_t steps = 0; thread && blocking_thread && steps <= core->client_count; steps++) {
        if (blocking_thread == thread)
            return true;
        const struct waiter *waiter = TAILQ_FIRST(&core->waiting);
        while (waiter && waiter->thread != blocking_thread)
            waiter = TAILQ_NEXT(waiter, link);
        blocking_thread = waiter ? waiter->blocking_thread : 0;
    }
    return false;
}
