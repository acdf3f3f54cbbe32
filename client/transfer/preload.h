/* Loads packs once on a node, however many tasks ask for that together. */
#pragma once

#include "pack_set.h"

/* Loads each under its own name, in order. Packs that were loaded before are skipped, unless a record of
 * their variant has been replaced or deleted since. */
MUST_CHECK status_t preload_packs(pc_cache *cache, const struct pack_set *set);
