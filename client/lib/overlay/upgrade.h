/* Release 0.2.0 kept in files of each user's which version the daemon's records lie on, and which of them are
 * unpublished. */
#pragma once

#include "tracker.h"

/* As variant_local_entry(), once the daemon has been told what those files say. */
MUST_CHECK status_t upgrade_entry(struct tracker *tracker, json_t **entry);
/* Whether this variant's folder has results of that release which wait to be published. */
bool upgrade_has_results(const char *folder);
