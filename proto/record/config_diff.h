/* Tells people how two configs differ. */
#pragma once

#include "bytes.h"

/* Appends the first few differing fields, as in `audio.hop: 256 vs 512, voice: "de" vs unset`. */
void config_diff(struct buffer *out, const char *first, const char *second);
