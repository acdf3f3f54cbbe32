/* Lets all of a node's processes pay one deadline between them for a store that is down. */
#pragma once

#include "store.h"

/* ST_UNAVAILABLE, with the first cause, if the store gives way and has failed a short while ago. */
MUST_CHECK status_t downtime_check(const struct store *store);
/* Takes note of a read's outcome, which comes back. */
status_t downtime_observe(const struct store *store, status_t status);
/* During an outage, gives the store a moment to show that it is over, so that a new job does not begin with
 * old news. Only an interruption comes back. */
MUST_CHECK status_t downtime_probe(struct store store);
