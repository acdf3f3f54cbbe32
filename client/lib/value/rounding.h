/* Whether a tolerance suits a value. */
#pragma once

#include <jansson.h>

#include "phonocache.h"
#include "status.h"

/* ST_BAD_VALUE if one number would wipe out the detail of a field, or if the value has floats but none of the
 * fields that are named. */
MUST_CHECK status_t rounding_check(const pc_value *value, const json_t *tolerance);

/* The tolerance for the child at `index` of a dict, tuple or list. A dict's values are at its odd indices. */
const json_t *rounding_of_child(const json_t *tolerance, const pc_value *value, size_t index);
