/* Whether a value that was computed again is the one that is stored. */
#pragma once

#include "phonocache.h"

/* NULL if they agree, and else how they differ. Floats may be off by a relative L2 distance of 1e-4, taken
 * over each array or list, beyond the `tolerance` to which arrays were rounded. All else has to be equal,
 * except the order of a dict. */
const char *value_compare(const pc_value *stored, const pc_value *fresh, double tolerance);
