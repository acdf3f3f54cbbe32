/* Finds where a mark belongs in a clause's IPA, in which words may sound otherwise than they do alone. */
#pragma once

#include "bytes.h"

/* `first` and `others` are the IPA of the words before and after the mark, each spoken by themselves. `cut`
 * gets the size of the start of `ipa` that stands for the first. */
MUST_CHECK status_t align_cut(struct slice ipa, struct slice first, struct slice others, size_t *cut);
