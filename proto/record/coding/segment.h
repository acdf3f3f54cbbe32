/* A segment codes a stretch of one block whose elements have one dtype, without loss. See
 * docs/internals/storage.md. */
#pragma once

#include <zstd.h>

#include "record.h"

/* The memory in which one block at a time is coded or decoded. It is kept for the next, by any thread. */
struct workspace {
    /* Each of these three is NULL until it is needed. */
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    uint64_t *numbers; /* one for each byte of a block */
    _Alignas(16) uint8_t planes[RECORD_BLOCK_SIZE];
    _Alignas(16) uint8_t lanes[RECORD_BLOCK_SIZE];
    _Alignas(16) uint8_t discarded[RECORD_BLOCK_SIZE];
};

enum {
    SEGMENT_WIDTH = 0x0f, /* bytes for each number: 1, 2, 4 or 8 */
    SEGMENT_ALONG = 0x10, /* the number before it has been taken from each */
    SEGMENT_GRID = 0x20,  /* the numbers are indices into a grid */
};

struct segment_head {
    uint8_t dtype; /* never a complex one */
    uint8_t flags;
    uint16_t last;       /* the number of elements, less one */
    uint16_t across;     /* the number this far before it has been taken from each; 0 for none */
    uint16_t exceptions; /* elements that are not on the grid */
    uint64_t base;       /* has been taken from each, first of all */
    double step;         /* absent without a grid */
};

_Static_assert(sizeof(struct segment_head) == 24, "the layout is published");

static inline size_t segment_head_size(uint8_t flags) {
    return flags & SEGMENT_GRID ? sizeof(struct segment_head) : offsetof(struct segment_head, step);
}

struct stretch {
    struct slice bytes;
    unsigned dtype; /* as in the head */
    size_t row;     /* elements from one to its neighbour along the last axis but one; 0 if there is none */
    double step;    /* of the grid on which floats are likely to lie, or 0 */
};

MUST_CHECK status_t segment_write(struct workspace *workspace, const struct stretch *stretch,
                                  struct buffer *out);

/* Takes one segment off `rest`, and writes its `*size` bytes, at most `room`. ST_CORRUPT if it is malformed.
 */
MUST_CHECK status_t segment_read(struct workspace *workspace, struct slice *rest, uint8_t *to, size_t room,
                                 size_t *size);
