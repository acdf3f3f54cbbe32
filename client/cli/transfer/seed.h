/* Loads a pack once on a node, however many tasks ask for that together. */
#pragma once

#include "pack_set.h"

/* Loads it under its own name, unless that variant has had it since it was created. */
MUST_CHECK status_t seed_load(pc_cache *cache, struct pack_file *file);
