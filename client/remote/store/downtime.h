/* Lets all of a node's processes pay one deadline between them for a store that is down. */
#pragma once

#include "store.h"

/* ST_UNAVAILABLE, with the first cause, if the store gives way and has failed a short while ago. */
MUST_CHECK status_t downtime_check(const struct store *store);
/* Takes note of a read's outcome, which comes back. */
status_t downtime_observe(const struct store *store, status_t status);
