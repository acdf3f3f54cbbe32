/* A text as espeak-ng is to see it, and where its punctuation stands. espeak-ng needs the marks to find its
 * clauses, but says the names of those that it does not expect, and gives none of them back. */
#pragma once

#include "bytes.h"

struct mark {
    size_t start, end; /* in the spoken text */
    uint32_t sign;     /* that stands for it among the phonemes */
    bool gap_before, gap_after;
};

struct phrasing {
    struct buffer spoken;
    struct buffer marks;
};

/* Call phrasing_fini() even if this fails. */
MUST_CHECK status_t phrasing_init(struct phrasing *phrasing, struct slice text);
void phrasing_fini(struct phrasing *phrasing);
