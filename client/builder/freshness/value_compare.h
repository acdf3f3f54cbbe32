/* Whether a value that was computed again is the one that is stored. */
#pragma once

#include "phonocache.h"

/* NULL if they agree, and else how they differ. Floats may be off by a relative L2 distance of 1e-4, taken
 * over each array or list, beyond the `tolerance` to which arrays were rounded. Each row, column or channel
 * of an array, and each float of a list, may be off by 1e-3 of its own size, plus rounding noise from the
 * rest of at most 1e-4. All else has to be equal, except the order of a dict. */
const char *value_compare(const pc_value *stored, const pc_value *fresh, double tolerance);
