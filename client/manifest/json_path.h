/* The fields of a JSON row, by paths such as supervisions.0.text. */
#pragma once

#include <jansson.h>

#include "cells.h"

/* Names match as in cell_same_name(), and may themselves hold dots. NULL if there is no such field, or if
 * `object` is NULL. */
const json_t *json_path_find(const json_t *object, struct slice path);
/* As a part of a key or a path: a string without quotes, null as nothing, and the rest as Python writes it.
 */
void json_path_append_value(struct buffer *out, const json_t *value);
/* A number, or a string that spells one, as a table that was turned into JSON has. */
bool json_path_number(const json_t *value, double *number);
