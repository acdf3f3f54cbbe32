/* The memory in which one block at a time is coded or decoded. It is kept for the next, by any thread. */
#pragma once

#include <zstd.h>

#include "record.h"

struct workshop {
    /* Each of these three is NULL until it is needed. */
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    uint64_t *numbers; /* one for each byte of a block */
    _Alignas(16) uint8_t planes[RECORD_BLOCK_SIZE];
    _Alignas(16) uint8_t lanes[RECORD_BLOCK_SIZE];
    _Alignas(16) uint8_t discarded[RECORD_BLOCK_SIZE];
};

/* NULL without memory. */
struct workshop *workshop_take(void);
void workshop_give_back(struct workshop *workshop);
