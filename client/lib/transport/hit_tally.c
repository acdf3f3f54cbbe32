#include "hit_tally.h"

#include "call.h"

enum { REPORT_HITS = 65536, REPORT_MS = 1000 };

static struct hit_tally *tally_of(struct resource *resource) {
    return CONTAINER_OF(resource, struct hit_tally, resource);
}

static void forget_parents_hits(struct resource *resource) {
    tally_of(resource)->unreported = 0;
    tally_of(resource)->in_use = false;
}

void hit_tally_init(struct hit_tally *tally, pc_cache *cache, const struct identity *identity) {
    tally->resource.after_fork = forget_parents_hits;
    tally->cache = cache;
    tally->identity = identity;
    tally->reported_ms = clock_coarse_ms();
    process_lock();
    process_add(&tally->resource);
    process_unlock();
}

static void report(struct hit_tally *tally, bool release) {
    uint64_t count = atomic_exchange(&tally->unreported, 0);
    tally->reported_ms = clock_coarse_ms();
    if (count || release)
        cache_post(tally->cache, &(struct message){.op = OP_REPORT,
                                                   .name = slice_of_text(tally->identity->name),
                                                   .fingerprint = slice_of_text(tally->identity->fingerprint),
                                                   .count = count,
                                                   .inspect = tally->inspects,
                                                   .release = release});
}

/* Needs the lock. */
static bool has_twin(const struct hit_tally *tally) {
    for (struct resource *at = process_first(); at; at = LIST_NEXT(at, entry))
        if (at->after_fork == forget_parents_hits && tally_of(at)->identity->seed == tally->identity->seed)
            return true;
    return false;
}

void hit_tally_fini(struct hit_tally *tally) {
    process_lock();
    process_remove(&tally->resource);
    bool is_last = tally->identity->name[0] && !has_twin(tally);
    process_unlock();
    while (tally->in_use)
        clock_sleep_ms(1);
    report(tally, is_last && cache_is_connected(tally->cache));
}

void hit_tally_add(struct hit_tally *tally, size_t hits) {
    if (atomic_fetch_add(&tally->unreported, hits) + hits >= REPORT_HITS ||
        clock_coarse_ms() - tally->reported_ms >= REPORT_MS)
        report(tally, false);
}

void pc_report_hits(void) {
    process_lock();
    struct hit_tally *due[64];
    size_t count;
    do {
        count = 0;
        for (struct resource *at = process_first(); at && count < COUNT_OF(due); at = LIST_NEXT(at, entry))
            if (at->after_fork == forget_parents_hits && tally_of(at)->unreported &&
                !atomic_exchange(&tally_of(at)->in_use, true))
                due[count++] = tally_of(at);
        process_unlock();
        for (size_t i = 0; i < count; i++) {
            report(due[i], false);
            due[i]->in_use = false;
        }
        process_lock();
    } while (count == COUNT_OF(due));
    process_unlock();
}
