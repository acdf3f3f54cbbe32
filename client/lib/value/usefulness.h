/* Refuses values that are well-formed but would stop training a thousand steps later. */
#pragma once

#include "phonocache.h"
#include "status.h"

/* ST_BAD_VALUE names the place in the value and the option that would allow it. The value has been encoded,
 * so its depth and its arrays are within the limits. */
MUST_CHECK status_t usefulness_check(const pc_value *value, const pc_dataset_options *options);
