/* Keeps the cache within its size and its share of descriptors. */
#pragma once

#include "variant.h"

/* The size of all data files. */
uint64_t space_used(const struct core *core);

/* Makes room for a write by dropping whole variants that can be computed again, that no client has open, and
 * that were used least recently. Dropping single records would thrash, since an epoch reads each once in a
 * new order. ST_FULL if that is not enough. */
MUST_CHECK status_t space_admit(struct variant *target, size_t bytes);

/* Closes the files of the least recently used generations while too many are open. They reopen on their next
 * use. */
void space_limit_open(struct core *core, const struct generation *in_use);
