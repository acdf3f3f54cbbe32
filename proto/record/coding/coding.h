/* Compressed records. Rounding to a tolerance is a step of its own, on a plain record. Coding loses nothing,
 * so a value is the same whether or not it is ever coded. See docs/internals/storage.md. */
#pragma once

#include "record.h"
#include "tolerance.h"

/* Rounds the floats in the arrays of the valid, plain record at `start`. True if any has moved. */
bool coding_round(uint8_t *start, const json_t *tolerance);

/* Puts a coded record, as yet without checksums, in the place of the valid, plain one that starts at `start`
 * and ends `records`. One that would hardly shrink stays. `tolerance` is the one that it was rounded to, or
 * NULL. */
MUST_CHECK status_t coding_compress(struct buffer *records, size_t start, const json_t *tolerance);

/* Writes the plain bytes of a coded record's blocks, one after another. `stored` holds just those blocks,
 * which have passed their checksums. `blocks` is a block set, or NULL for all. ST_CORRUPT if they are
 * malformed, which is all that a NULL `to` finds out. */
MUST_CHECK status_t coding_read(const struct record *record, const struct slice *blocks,
                                const uint8_t *stored, uint8_t *to);
/* The same for the blocks from `first` to before `end`. */
MUST_CHECK status_t coding_read_range(const struct record *record, size_t first, size_t end,
                                      const uint8_t *stored, uint8_t *to);

/* Appends the plain form of a whole record that has been checked, with its checksums. */
MUST_CHECK status_t coding_append_plain(struct buffer *out, const struct record *record, uint64_t seed);
