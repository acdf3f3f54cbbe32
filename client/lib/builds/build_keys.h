/* The keys of a handle on a variant that has builds. Each call gives ST_UNSUPPORTED, without a message, where
 * those are all the variant's. */
#pragma once

#include "builds.h"

MUST_CHECK status_t build_keys_list(pc_dataset *dataset, pc_key_list *keys);
MUST_CHECK status_t build_keys_count(pc_dataset *dataset, uint64_t *count);

/* Changes with the keys of each build that has fewer than these `records`. */
MUST_CHECK status_t build_keys_digest(pc_dataset *dataset, uint64_t records, uint64_t *digest);
