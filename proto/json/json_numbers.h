/* The numbers that Python's `json` writes and Jansson cannot hold: NaN, the infinities, and integers past 64
 * bits. Each is an object with one member, spelled as the Python package spells it in a config:
 * {"$float": "-inf"} or {"$int": "0x10000000000000000"}. */
#pragma once

#include <jansson.h>

#include "bytes.h"

/* Python's own limit. */
enum { MAX_INTEGER_DIGITS = 4300 };

/* `name` is "nan", "inf" or "-inf". NULL without memory. */
json_t *json_numbers_float(const char *name);
/* `decimal` has a sign or none, and at most MAX_INTEGER_DIGITS digits. NULL without memory. */
json_t *json_numbers_integer(const char *decimal);

/* Appends such an integer in decimal. False if the value is none. */
bool json_numbers_append_integer(struct buffer *out, const json_t *value);
/* Whether the value is such a float. */
bool json_numbers_is_float(const json_t *value);
