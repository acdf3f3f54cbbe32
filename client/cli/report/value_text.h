/* Values as text on stdout. */
#pragma once

#include "phonocache.h"

/* An array, or a list of numbers, prints as one line of numbers per row. Any other value prints as one line
 * in the manner of JSON. */
void value_print(const pc_value *value);
/* Arrays become nested lists, a complex number a pair, bytes and integers past 64 bits hex, and what is not
 * finite null. */
void value_print_json(const pc_value *value);
