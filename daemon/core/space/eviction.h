/* Dropping whole variants that a miss would compute again, and that no client has open. Dropping single
 * records would thrash, since an epoch reads each once in a new order. */
#pragma once

#include "variant.h"

/* Whether it may go, given that it has to have been unused for `idle_seconds`. */
bool eviction_may_take(const struct variant *variant, uint64_t idle_seconds);
/* Of those, the one that was used least recently, with any that have only evidence first; or NULL. `spared`
 * may be NULL. */
struct variant *eviction_choose(const struct core *core, const struct variant *spared, uint64_t idle_seconds);
/* Says so in the log and in `notice`, which is for the client. `limit` names what it makes room under. */
MUST_CHECK status_t eviction_drop(struct variant *variant, const char *limit, struct buffer *notice);
/* Drops the variants that have only evidence, and that nobody has used for a week. */
void eviction_drop_unused_evidence(struct core *core);
