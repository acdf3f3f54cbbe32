/* A value as one array, for whatever can hold or draw nothing else. */
#pragma once

#include "held_array.h"
#include "text.h"

/* The parts of a dict, list or tuple, named by key or index. */
size_t value_field_count(const pc_value *value);
const pc_value *value_field_at(const pc_value *value, size_t index, struct formatted *name);
/* NULL if there is no such part. Without a `field`, the value itself. */
const pc_value *value_field(const pc_value *value, const char *field);

/* `field`, which may be NULL, is a dict's key or a tuple's index. A number or a list of numbers is converted,
 * and an array is borrowed. */
MUST_CHECK status_t value_as_array(const pc_value *value, const char *field, struct held_array *held);
