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
/* Writes one array, padded to `length` steps. */
void pad_row(uint8_t *to, const uint8_t *data, const struct axis *runs, size_t length,
             struct padding padding);
/* Call before another thread gets what was streamed. */
void pad_flush(void);
