/* Lists the variants that a remote has, alone or with the daemon's. */
#pragma once

#include <jansson.h>

#include "dataset.h"

/* For a handle without a config. `config` has that of the daemon's one variant, or else is empty, and this
 * thread's message says why. The remote's variants count as the daemon's do, so two that differ are
 * ambiguous. */
MUST_CHECK status_t variant_list_choose(pc_dataset *dataset, enum effort effort, struct buffer *config);

/* Frees what was fetched of "name", of "name@3fa2", or with NULL of all. Gives the number of such variants.
 */
size_t variant_list_drop_copies(pc_cache *cache, const char *address);

/* Of the daemon's evidence and the remote's, either of which may be NULL, the one that counts. What the team
 * has published under an address says whose it is, as after a rebuild on another node. */
json_t *evidence_prevailing(json_t *local, json_t *published);
