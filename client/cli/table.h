/* Aligned columns on stdout. */
#pragma once

#include "bytes.h"

enum { TABLE_MAX_COLUMNS = 12 };

/* Starts zeroed but for `alignment`, which has an 'l' or an 'r' for each column. */
struct table {
    const char *alignment;
    struct buffer cells; /* each ends in NUL */
    size_t count;
    size_t widths[TABLE_MAX_COLUMNS];
};

/* Adds the next cell, row by row. Control characters are escaped. */
void table_add(struct table *table, const char *format, ...) PRINTF_LIKE(2, 3);

/* Prints the table and frees it. */
void table_finish(struct table *table);
