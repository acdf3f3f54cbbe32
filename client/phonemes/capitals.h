/* Texts in capitals only, of which espeak-ng would spell words such as "IT" and "US" letter by letter. */
#pragma once

#include "bytes.h"

/* Whether it has several words, and no letter but capitals. A single word may well be an abbreviation. `text`
 * is UTF-8. */
bool capitals_only(struct slice text);
/* With `has_dotless_i`, "I" becomes "ı", as in Turkish. */
void capitals_append_lower(struct buffer *out, struct slice text, bool has_dotless_i);
