#include "space.h"

#include "clients.h"
#include "clock.h"
#include "hints.h"
#include "log.h"
#include "text.h"
#include "variant_tasks.h"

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

static bool can_evict(const struct variant *variant, const struct variant *target) {
    return variant != target && variant->on_disk && !variant->precious && !variant->rebuilder &&
           !variant->current->queued_changes && !clients_any_has_open(variant);
}

static status_t refuse(struct core *core) {
    enum { LOG_EVERY_MS = 600000 };
    failure_set("the cache has reached its --max-size of %s; flush a dataset, or raise the limit",
                SIZE_TEXT(core->options.max_size));
    if (!core->refusal_logged_ms || clock_ms() - core->refusal_logged_ms >= LOG_EVERY_MS) {
        core->refusal_logged_ms = clock_ms();
        log_line(LOG_WARNING, "refusing writes: %s", failure_text());
    }
    return ST_FULL;
}

status_t space_admit(struct variant *target, size_t bytes) {
    struct core *core = target->core;
    uint64_t limit = core->options.max_size;
    while (limit) {
        uint64_t used = space_used(core) + bytes + core->queued_bytes;
        if (used <= limit)
            break;
        struct variant *variant;
        struct variant *oldest = NULL;
        uint64_t evictable = 0;
        TAILQ_FOREACH (variant, &core->variants, link) {
            if (can_evict(variant, target)) {
                evictable += size_of(variant);
                oldest = !oldest || variant->last_used < oldest->last_used ? variant : oldest;
            }
        }
        if (!oldest || used - evictable > limit)
            return refuse(core);
        log_line(LOG_WARNING, "dropping %s@%s to stay within --max-size", QUOTE_TEXT(oldest->identity.name),
                 oldest->identity.fingerprint);
        TRY(variant_drop(oldest, NULL, NULL));
    }
    return ST_OK;
}

static bool holds_files(const struct generation *generation) {
    return generation && (generation->hints || environment_is_open(generation->environment));
}

void space_limit_open(struct core *core, const struct generation *in_use) {
    size_t limit = core->options.max_open_generations;
    while (limit && 2 * core->variant_count > limit) {
        size_t open = 0;
        struct generation *oldest = NULL;
        struct variant *variant;
        TAILQ_FOREACH (variant, &core->variants, link) {
            struct generation *both[] = {variant->current, variant->draft};
            for (size_t i = 0; i < COUNT_OF(both); i++) {
                open += holds_files(both[i]);
                bool idle = holds_files(both[i]) && both[i] != in_use && both[i]->references == 1;
                oldest =
                    idle && (!oldest || variant->last_used < oldest->variant->last_used) ? both[i] : oldest;
            }
        }
        if (open < limit || !oldest)
            return;
        /* No job holds it, so this does not wait. */
        hints_free(oldest->hints);
        oldest->hints = NULL;
        environment_close(oldest->environment);
    }
}
