/* Finds the named layout of a manifest of cells. */
#pragma once

#include "layouts.h"
#include "table_sample.h"

/* Gives NULL if no signature fits, and fails if the rows can be read in two ways. */
MUST_CHECK status_t layout_match(struct table_sample sample, const struct layout **found);
/* The layout's own dialect, or else the file's. */
MUST_CHECK status_t layout_dialect(const struct layout *layout, struct table_sample sample,
                                   struct dialect *dialect);
