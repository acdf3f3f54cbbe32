/* Which variants a flush concerns. It is told from the daemon's metadata alone, so it counts as no use of
 * them.
 */
#pragma once

#include "daemon_view.h"

struct flush_filter {
    const char *address; /* "name" or "name@3fa2"; NULL for every dataset */
    bool only_old;       /* only variants that a later one of the same owner has replaced */
    double used_before;  /* Unix time */
};

struct flush_choice {
    json_t *status;
    json_t *chosen, *kept; /* arrays of the status's entries, which together are all at the address */
};

/* Fails as the daemon does for an unknown or ambiguous address. Call flush_choice_fini() even then. */
MUST_CHECK status_t flush_choice_init(struct flush_choice *choice, pc_cache *cache,
                                      const struct flush_filter *filter);
void flush_choice_fini(struct flush_choice *choice);

/* Unix time. */
double flush_last_use(const json_t *entry);
/* Predicts whether the daemon lets this user drop it. A real flush asks the daemon instead. */
bool flush_is_allowed(const json_t *status, const json_t *entry);
