/* One spelling for texts that look alike. */
#pragma once

#include "bytes.h"

/* Appends the text in NFC, as far as espeak-ng can read that, and with plain spaces for all blanks. */
void spelling_append(struct buffer *out, struct slice text);
