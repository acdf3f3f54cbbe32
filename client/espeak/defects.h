/* What espeak-ng is known to get wrong in text that it can read. */
#pragma once

#include <jansson.h>

#include "bytes.h"

/* Appends a sentence with its remedy for each defect that touches the text. `spoken` is what transcribe() was
 * given for it, and `has_gap` what that found. */
void defects_find(struct slice text, struct slice spoken, bool has_gap, json_t *warnings);
