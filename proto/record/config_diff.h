/* Tells people how two configs differ. */
#pragma once

#include "bytes.h"

/* Appends the first few differing fields, as in `audio.hop: 256 vs 512, voice: "de" vs unset`. */
void config_diff(struct buffer *out, const char *first, const char *second);
/* The same, to follow "differs from @3fa2": either " in hop: 256 vs 512" or ": text.py: clean() was edited".
 */
void config_diff_after_verb(struct buffer *out, const char *first, const char *second);
