/* Puts one field of a batch's records into its column. */
#pragma once

#include "column_pool.h"
#include "form.h"

/* One row's value, and which of its steps go where. */
struct cell {
    const pc_record *record;
    const pc_value *part;
    size_t start, length;
    size_t offset; /* in a packed column, the steps before it */
};

/* Set `shaping`, `crop`, `cells` and the form's `cast`, and call the functions in the order below. */
struct column_fill {
    const pc_shaping *shaping;
    uint64_t crop;
    struct cell *cells;
    struct form form;
    const pc_field *field; /* of the latest row */
    pc_column *column;
    /* A padded row, or all of a packed column, is `outer` runs of `length` steps of `step` bytes. */
    size_t axis, outer, length, step;
    uint8_t element[16];
    bool pads_with_zero;
};

/* Adds a row, from a record that needs no payload yet. */
MUST_CHECK status_t column_fill_add(struct column_fill *fill, const pc_field *field, const pc_record *record);
/* Whether the row is listed and has arrays inside, for which its record has to be whole. */
bool column_fill_lists_arrays(const struct column_fill *fill, size_t row);
MUST_CHECK status_t column_fill_check_shaping(const struct column_fill *fill);

/* In the units of the crop; SIZE_MAX for a field that is not cropped. */
size_t column_fill_latest_start(const struct column_fill *fill, size_t row);

/* Makes the column. A list of values is then complete, and an array lacks its rows. After a failure `*unfit`
 * is a row to blame, and there may be a column to free. */
MUST_CHECK status_t column_fill_begin(struct column_fill *fill, const int64_t *crop_starts,
                                      struct column_pool *pool, pc_room room, size_t *unfit);

/* Adds those that the row needs to a set of its record's blocks. */
void column_fill_mark_blocks(const struct column_fill *fill, size_t row, uint8_t *blocks);
/* The start of the row, if the record's whole payload would lie there as it is. Otherwise NULL. */
uint8_t *column_fill_place_for_payload(const struct column_fill *fill, size_t row);
/* Fills and pads a row. `payload` may be what the last function gave. Call pad_flush() after the last row. */
MUST_CHECK status_t column_fill_row(const struct column_fill *fill, size_t row, const uint8_t *payload,
                                    struct buffer *scratch);
