/* `run --seed`: loads packs once on a node, however many tasks ask for that together. */
#pragma once

#include "phonocache.h"
#include "reporter.h"

/* Each path is a pack or a folder of them. Loads each pack under its own name, in order. Packs that were
 * loaded before are skipped, unless a record of their variant has been replaced or deleted since. */
MUST_CHECK status_t preload_packs(pc_cache *cache, const char *const *paths, size_t count,
                                  const struct reporter *reporter);
