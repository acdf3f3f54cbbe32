/* A value as one array, for whatever can hold or draw nothing else. */
#pragma once

#include "held_array.h"

/* `field`, which may be NULL, is a dict's key or a tuple's index. A number or a list of numbers is converted,
 * and an array is borrowed. */
MUST_CHECK status_t value_as_array(const pc_value *value, const char *field, struct held_array *held);
