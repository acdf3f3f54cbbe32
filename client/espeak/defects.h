/* What espeak-ng is known to get wrong in text that it can read. */
#pragma once

#include <jansson.h>

#include "bytes.h"

/* Appends a sentence with its remedy for each defect that touches the text. `has_gap` is from transcribe().
 */
void defects_find(struct slice text, bool has_gap, json_t *warnings);
