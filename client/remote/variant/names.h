/* Which variants a remote has. */
#pragma once

#include <jansson.h>

#include "remote_variant.h"

/* Gives a list of {"name", "config", "fingerprint"}, for the caller to release, of the variants whose ids
 * start with `prefix`. Some may have no records. */
MUST_CHECK status_t names_list(const struct store *store, const char *prefix, json_t **variants);
/* The same, for those that this node has read from. */
json_t *names_recall(const struct remote *remote, const char *prefix);
