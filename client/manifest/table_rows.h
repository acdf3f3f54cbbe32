/* Reads the rows of a manifest of separated cells, by its layout. */
#pragma once

#include "manifest.h"
#include "table_layout.h"

/* Starts zeroed. */
struct table_rows {
    struct table_layout layout;
    const struct column_choice *choice;
    struct split_row split;
    struct manifest_column columns[MAX_COLUMNS];
    char problem[256];
};

MUST_CHECK status_t table_rows_init(struct table_rows *table, struct line_cursor start,
                                    const struct column_choice *choice);
/* Reads at least one line. Leaves row->line at 0 for what is no row, such as a header. */
MUST_CHECK status_t table_rows_next(struct table_rows *table, struct line_cursor *cursor,
                                    struct manifest_row *row);
void table_rows_fini(struct table_rows *table);
