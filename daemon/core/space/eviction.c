#include "eviction.h"

#include "clients.h"
#include "log.h"
#include "text.h"
#include "variant_tasks.h"

/* A reader cannot compute what a build has stored, and the build's inputs may be gone. */
static bool is_built(const struct variant *variant) {
    return variant->note != NULL;
}

bool eviction_may_take(const struct variant *variant, uint64_t idle_seconds) {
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
    struct formatted deed =
        text_format("dropping %s@%s to stay within %s", QUOTE_TEXT(variant->identity.name),
                    variant->identity.fingerprint, limit);
    log_line(LOG_WARNING, "%s", deed.text);
    if (variant_is_listed(variant))
        buffer_printf(notice, "%s%s", notice->size ? "; " : "", deed.text);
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
