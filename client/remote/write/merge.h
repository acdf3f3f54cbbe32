/* Joins segments, so that a lookup has few tables to fetch. */
#pragma once

#include "commit_object.h"
#include "remote_variant.h"

/* True for only some of the commits that have many segments, so that writers do not all merge at once. */
bool merge_is_due(const struct commit *commit);
/* Joins all, or else the newest as far back as that is cheap. It gives way to another merge. */
MUST_CHECK status_t merge_segments(const struct remote *remote, bool all);
