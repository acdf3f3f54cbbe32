/* Tells text that is written in phones from text that is written in words. */
#pragma once

#include "bytes.h"

/* Whether it has a stress mark, or one of the letters of the IPA that common spellings do without. */
bool phones_has_ipa(struct slice text);
/* Whether most of its words are phones of ARPAbet, as in "DH AH0 F EH1 R IY0", in braces or not. */
bool phones_is_arpabet(struct slice text);
/* Either of those, or a row of short or numbered symbols, as in "d u ch uan" and "du4 chuan2". A single
 * sentence of short words passes too, so ask it of many rows. */
bool phones_is_likely(struct slice text);
