/* Whether the voice can read a text at all. espeak-ng never says that it cannot: it spells what it does not
 * know, or leaves it out. */
#pragma once

#include "bytes.h"

/* `text` is from spelling_append(). ST_BAD_VALUE names the cause and the remedy. */
MUST_CHECK status_t legibility_check(struct slice text);
