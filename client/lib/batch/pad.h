/* The steps of pc_pad(), for those who fill a row themselves. */
#pragma once

#include "axis.h"

struct padding {
    struct slice element; /* without data, zeros */
    /* Write past the CPU's caches, which spares reading each line first. That pays for a batch that would not
     * stay in them anyway. Its memory has to be aligned to the element. */
    bool streams;
};

void pad_fill(uint8_t *to, size_t size, struct padding padding);
void pad_copy(uint8_t *to, const uint8_t *from, size_t size, bool streams);
/* Call before another thread gets what was streamed. */
void pad_flush(void);
