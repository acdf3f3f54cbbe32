#include "space.h"

#include "clients.h"
#include "fetched.h"
#include "log.h"
#include "text.h"
#include "variant_copy.h"
#include "variant_tasks.h"

/* A reader cannot compute what a build has stored, and the build's inputs may be gone. */
static bool is_built(const struct variant *variant) {
    return variant->note != NULL;
}

/* Whether it may go, given that it has to have been unused for `idle_seconds`. */
static bool eviction_may_take(const struct variant *variant, uint64_t idle_seconds) {
    return variant->on_disk && !variant->precious && !is_built(variant) && !variant->rebuilder &&
           !variant->current->queued_changes &&
           (!idle_seconds || variant->last_used_micros + idle_seconds * 1000000 <= clock_wall_micros()) &&
           !clients_any_has_open(variant);
}

static bool goes_before(const struct variant *a, const struct variant *b) {
    return variant_has_only_evidence(a) == variant_has_only_evidence(b)
               ? a->last_used_micros < b->last_used_micros
               : variant_has_only_evidence(a);
}

struct variant *eviction_choose(const struct core *core, const struct variant *spared,
                                uint64_t idle_seconds) {
    struct variant *oldest = NULL;
    struct variant *variant;
    TAILQ_FOREACH (variant, &core->variants, link)
        if (variant != spared && (!oldest || goes_before(variant, oldest)) &&
            eviction_may_take(variant, idle_seconds))
            oldest = variant;
    return oldest;
}

status_t eviction_drop(struct variant *variant, const char *limit, struct buffer *notice) {
    struct core *core = variant->core;
    struct formatted action =
        text_format("dropping %s@%s to stay within %s", QUOTE_TEXT(variant->identity.name),
                    variant->identity.fingerprint, limit);
    log_line(LOG_WARNING, "%s", action.text);
    if (variant_is_listed(variant))
        buffer_printf(notice, "%s%s", notice->size ? "; " : "", action.text);
    TRY(variant_drop(variant, NULL, NULL));
    core->space.evicted++;
    return ST_OK;
}

void eviction_drop_unused_evidence(struct core *core) {
    enum { WEEK_SECONDS = 7 * 24 * 3600 };
    for (struct variant *variant = TAILQ_FIRST(&core->variants), *next; variant; variant = next) {
        next = TAILQ_NEXT(variant, link);
        if (variant_has_only_evidence(variant) && eviction_may_take(variant, WEEK_SECONDS) &&
            variant_drop(variant, NULL, NULL) != ST_OK)
            return;
    }
}

enum { MEASURE_EVERY_MS = 50 };

#define FLUSH_ADVICE "flush a dataset with `phonocache flush NAME`"

static uint64_t size_of(const struct variant *variant) {
    return variant->current->totals.file_bytes + (variant->draft ? variant->draft->totals.file_bytes : 0);
}

uint64_t space_used(const struct core *core) {
    uint64_t used = 0;
    const struct variant *variant;
    TAILQ_FOREACH (variant, &core->variants, link)
        used += size_of(variant);
    return used;
}

void space_count_refusal(struct core *core) {
    enum { LOG_EVERY_MS = 600000 };
    core->space.refused_writes++;
    failure_save(&core->space.last_refusal, ST_FULL);
    if (!core->space.refusal_logged_ms || clock_ms() - core->space.refusal_logged_ms >= LOG_EVERY_MS) {
        core->space.refusal_logged_ms = clock_ms();
        log_line(LOG_WARNING, "refusing writes: %s", failure_text());
    }
}

/* Gives the size of what clients have fetched from a remote, after freeing `wanted` of that. */
static uint64_t evict_fetched(struct core *core, uint64_t wanted) {
    enum { SCAN_EVERY_MS = 1000 };
    if ((wanted && core->space.fetched_bytes) || clock_ms() - core->space.scanned_ms >= SCAN_EVERY_MS) {
        struct fetched fetched = fetched_scan(core->options.directory->root, DIRECTORY_FETCHED,
                                              settings_get(&core->settings, SETTING_EVICT_AFTER));
        fetched_evict(&fetched, wanted, EVICT_ANY);
        core->space.fetched_bytes = fetched.bytes;
        core->space.scanned_ms = clock_ms();
        fetched_fini(&fetched);
    }
    return core->space.fetched_bytes;
}

void space_trim_fetched(struct core *core, size_t coming) {
    uint64_t limit = settings_get(&core->settings, SETTING_MAX_SIZE);
    /* After a change of the settings, the last scan may be of no use. */
    if (!coming)
        core->space.scanned_ms = 0;
    uint64_t fetched = limit ? evict_fetched(core, 0) : 0;
    uint64_t wanted = fetched ? space_used(core) + core->queued_bytes + coming + fetched : 0;
    if (wanted > limit)
        evict_fetched(core, wanted - limit);
}

static status_t check_disk(struct core *core, size_t bytes) {
    uint64_t min_free = settings_get(&core->settings, SETTING_MIN_FREE);
    if (!min_free)
        return ST_OK;
    uint64_t *left = &core->space.disk_free;
    if (*left < min_free + bytes || clock_ms() - core->space.measured_ms >= MEASURE_EVERY_MS) {
        uint64_t measured = data_directory_space(core->options.directory).free;
        if (measured < min_free + bytes && evict_fetched(core, 0)) {
            evict_fetched(core, min_free + bytes + core->queued_bytes - measured);
            measured = data_directory_space(core->options.directory).free;
        }
        *left = measured - smaller(measured, core->queued_bytes);
        core->space.measured_ms = clock_ms();
    }
    if (*left < min_free + bytes)
        return fail(ST_FULL,
                    "the disk has %s left, and the cache's min-free is %s; free some space, " FLUSH_ADVICE
                    ", or "
                    "lower it with `phonocache config min-free SIZE`",
                    SIZE_TEXT(*left), SIZE_TEXT(min_free));
    *left -= bytes;
    return ST_OK;
}

/* LMDB reuses the pages of deleted records, though not always: a large value needs them in one piece. */
static bool fits_in_free_pages(const struct admission *write) {
    enum { RESERVED = 64 * KIB }; /* for its own tables, and for the copies that a commit makes */
    const struct totals *totals = &write->target->totals;
    size_t coming = write->bytes + write->target->variant->core->queued_bytes;
    return totals->file_bytes >= totals->bytes + coming + RESERVED;
}

/* What could be freed, and the variant whose compaction would free the most. */
struct reserves {
    uint64_t by_compaction, at_most;
    struct variant *most_wasteful;
};

static struct reserves count_reserves(const struct variant *target, uint64_t idle_seconds) {
    struct reserves reserves = {0};
    uint64_t most = 0;
    struct variant *variant;
    TAILQ_FOREACH (variant, &target->core->variants, link) {
        uint64_t waste = variant_room_to_gain(variant);
        reserves.by_compaction += waste;
        reserves.at_most +=
            variant != target && eviction_may_take(variant, idle_seconds) ? size_of(variant) : waste;
        reserves.most_wasteful = waste > most ? variant : reserves.most_wasteful;
        most = larger(most, waste);
    }
    return reserves;
}

static status_t refuse_for_size(const struct admission *write) {
    const struct core *core = write->target->variant->core;
    bool is_flag = core->settings.flags.is_set[SETTING_MAX_SIZE];
    return fail(
        ST_FULL,
        "the cache has reached its %smax-size of %s: it takes %s, and this write has %s; " FLUSH_ADVICE
        ", or raise the limit%s",
        is_flag ? "--" : "", SIZE_TEXT(settings_get(&core->settings, SETTING_MAX_SIZE)),
        SIZE_TEXT(space_used(core)), SIZE_TEXT(write->bytes),
        is_flag ? "" : " with `phonocache config max-size SIZE`");
}

static status_t keep_within(struct admission *write, uint64_t limit) {
    struct variant *target = write->target->variant;
    struct core *core = target->core;
    uint64_t idle_seconds = write->is_result ? settings_get(&core->settings, SETTING_EVICT_AFTER) : 0;
    for (;;) {
        uint64_t used = space_used(core);
        uint64_t wanted = used + write->bytes + core->queued_bytes;
        if (wanted <= limit || (used <= limit && fits_in_free_pages(write)))
            return ST_OK;
        struct reserves reserves = count_reserves(target, idle_seconds);
        if (wanted - reserves.at_most > limit) {
            /* A commit that splits many pages takes more than was reckoned. */
            if (used > limit && reserves.most_wasteful)
                variant_make_room(reserves.most_wasteful);
            return refuse_for_size(write);
        }
        if (wanted - reserves.by_compaction > limit) {
            struct variant *oldest = eviction_choose(core, target, idle_seconds);
            TRY(oldest ? eviction_drop(oldest, "max-size", write->notice) : refuse_for_size(write));
        } else if (variant_make_room(reserves.most_wasteful)) {
            write->awaited = reserves.most_wasteful;
            return ST_BUSY;
        }
    }
}

/* The rest is for file digests and for small puts, which would otherwise evict a job's dataset. */
static uint64_t limit_for_results(uint64_t limit) {
    return limit - limit / 64;
}

bool space_is_ample(const struct core *core) {
    const uint64_t margin = 4 * BATCH_BYTES;
    uint64_t limit = settings_get(&core->settings, SETTING_MAX_SIZE);
    uint64_t min_free = settings_get(&core->settings, SETTING_MIN_FREE);
    return (!limit || space_used(core) + core->queued_bytes + margin <= limit_for_results(limit)) &&
           (!min_free || (clock_ms() - core->space.measured_ms < MEASURE_EVERY_MS &&
                          core->space.disk_free >= min_free + margin));
}

status_t space_admit(struct admission *write) {
    struct variant *target = write->target->variant;
    uint64_t limit = settings_get(&target->core->settings, SETTING_MAX_SIZE);
    /* Digests are tiny, and without one each hit reads a whole file. */
    if ((write->is_result || write->is_of_build) && !variant_holds_digests(target)) {
        TRY(check_disk(target->core, write->bytes));
        limit = write->is_result ? limit_for_results(limit) : limit;
    }
    TRY(limit ? keep_within(write, limit) : ST_OK);
    space_trim_fetched(target->core, write->bytes);
    return ST_OK;
}

void space_limit_open(struct core *core, const struct generation *in_use) {
    size_t limit = core->options.max_open_generations;
    /* A variant has two generations at most: the current one and a draft. */
    while (limit && 2 * core->variant_count > limit) {
        size_t open = 0;
        struct generation *oldest = NULL;
        struct variant *variant;
        TAILQ_FOREACH (variant, &core->variants, link) {
            struct generation *both[] = {variant->current, variant->draft};
            for (size_t i = 0; i < COUNT_OF(both); i++) {
                if (!generation_holds_files(both[i]))
                    continue;
                open++;
                bool is_idle = both[i] != in_use && !generation_is_in_use(both[i]);
                if (is_idle && (!oldest || variant->last_used_micros < oldest->variant->last_used_micros))
                    oldest = both[i];
            }
        }
        if (open < limit || !oldest)
            return;
        /* No job holds it, so this does not wait. */
        generation_drop_hints(oldest);
        environment_close(oldest->environment);
    }
}
