/* Finds the named layout of a manifest of cells. */
#pragma once

#include "layouts.h"
#include "table_sample.h"

/* NULL if no signature fits. */
const struct layout *layout_match(struct table_sample sample);
/* The layout's own dialect, or else the file's. */
MUST_CHECK status_t layout_dialect(const struct layout *layout, struct table_sample sample,
                                   struct dialect *dialect);
