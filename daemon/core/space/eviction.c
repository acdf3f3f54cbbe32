#include "eviction.h"

#include "clients.h"
#include "log.h"
#include "text.h"
#include "variant_tasks.h"

bool eviction_may_take(const struct variant *variant, uint64_t idle_seconds) {
    return variant->on_disk && !variant->precious && !variant->rebuilder &&
           !variant->current->queued_changes &&
           (!idle_seconds || variant->last_used_micros + idle_seconds * 1000000 <= clock_wall_micros()) &&
           !clients_any_has_open(variant);
}

struct variant *eviction_choose(const struct core *core, const struct variant *spared,
                                uint64_t idle_seconds) {
    struct variant *oldest = NULL;
    struct variant *variant;
    TAILQ_FOREACH (variant, &core->variants, link)
        if (variant != spared && (!oldest || variant->last_used_micros < oldest->last_used_micros) &&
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
