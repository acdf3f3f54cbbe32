/* Finding a remote's variants by name. */
#pragma once

#include "dataset.h"

/* For a handle without a config. `config` has that of the daemon's one variant, or else is empty, and this
 * thread's message says why. The remote's variants count as the daemon's do, so two that differ are
 * ambiguous. */
MUST_CHECK status_t listing_choose(pc_dataset *dataset, enum effort effort, struct buffer *config);

/* Frees what was fetched of "name", of "name@3fa2", or with NULL of all. Gives the number of such variants.
 */
size_t listing_drop_copies(pc_cache *cache, const char *address);
