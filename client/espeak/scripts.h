/* The world's scripts, and which of espeak-ng's languages read each. */
#pragma once

#include <uchar.h>

#include "bytes.h"

struct script {
    const char *name;
    const char32_t *ranges; /* the first and the last code point of each */
    const char *languages;  /* for voice_speaks() */
    const char *syllable;   /* a plain one, to try a letter in */
};

extern const struct script *const script_latin, *const script_greek, *const script_cyrillic,
                                                                         *const script_han;

/* NULL for what is no letter, and for the accents and modifiers that all scripts share. */
const struct script *script_of(uint32_t c);
/* Whether the voice reads it. A language that is not listed here is taken to read them all. */
bool script_is_own(const struct script *script);
