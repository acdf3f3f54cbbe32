/* Refuses values that are well-formed but would stop or spoil training a thousand steps later. */
#pragma once

#include <jansson.h>

#include "phonocache.h"
#include "status.h"

/* ST_BAD_VALUE names the place in the value and the option that would allow it. The value has been encoded,
 * so its depth and its arrays are within the limits. */
MUST_CHECK status_t usefulness_check(const pc_value *value, const pc_dataset_options *options);

/* ST_BAD_VALUE if one number would wipe out the detail of a field, or if the value has floats but none of the
 * fields that are named. */
MUST_CHECK status_t rounding_check(const pc_value *value, const json_t *tolerance);

/* The tolerance for the child at `index` of a dict, tuple or list. A dict's values are at its odd indices. */
const json_t *rounding_of_child(const json_t *tolerance, const pc_value *value, size_t index);
