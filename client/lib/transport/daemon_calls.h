/* The calls that need no handle on a dataset. Most are declared in phonocache.h and variants.h. */
#pragma once

#include <jansson.h>

#include "identity.h"
#include "variants.h"

/* The daemon's description of a variant, for the caller to release; NULL if it has none. */
MUST_CHECK status_t variant_local_entry(pc_cache *cache, const struct identity *identity, json_t **entry);
