/* Puts one field of a batch's records into its column. */
#pragma once

#include "column_pool.h"
#include "decode.h"
#include "form.h"

struct column_fill {
    const pc_field *field;
    struct form form;
    const pc_value **parts; /* room for one of each record */
    pc_column *column;
    size_t axis, row_size;
    uint8_t element[16];
    bool pads_with_zero;
};

/* Finds the parts and their form, from records that need no payload yet. After a failure `*unfit` is the
 * record's index. */
MUST_CHECK status_t column_fill_measure(struct column_fill *fill, pc_record *const *records, size_t count,
                                        size_t *unfit);
/* Whether it lists values with arrays inside, for which the records have to be whole. */
bool column_fill_lists_arrays(const struct column_fill *fill);
/* Makes the column. A list of values is then complete, and an array lacks its rows. */
MUST_CHECK status_t column_fill_begin(struct column_fill *fill, struct column_pool *pool, pc_room room);

/* The start of the row, if the record's whole payload would lie there as it is. Otherwise NULL. */
uint8_t *column_fill_place_for_payload(const struct column_fill *fill, size_t row, const pc_record *record);
/* Fills and pads a row. `payload` may be what the last function gave. Call pad_flush() after the last row. */
void column_fill_row(const struct column_fill *fill, size_t row, const pc_record *record,
                     const uint8_t *payload);
