/* Tells people how two configs differ. */
#pragma once

#include <jansson.h>

#include "bytes.h"

/* Appends the first few differing fields, as in `audio.hop: 256 vs 512, voice: "de" vs unset`. */
void config_diff(struct buffer *out, const char *first, const char *second);
/* The same, to follow "differs from @3fa2": either " in hop: 256 vs 512" or ": text.py: clean() was edited".
 */
void config_diff_after_verb(struct buffer *out, const char *first, const char *second);
/* Names the labels that two objects of digests both have, and in which they differ. */
void config_diff_labels(struct buffer *out, json_t *first, json_t *second);
