/* Aligned columns on stdout. */
#pragma once

#include "bytes.h"
#include "screen.h"

enum { TABLE_MAX_COLUMNS = 12 };

/* Starts zeroed but for its first two fields. */
struct table {
    /* an 'l' or an 'r' for each column; 'R' for one that a narrow terminal does without */
    const char *alignment;
    const char *headings; /* with commas between */
    struct buffer cells;  /* each ends in NUL */
    struct buffer notes;  /* each is a head, and a text that ends in NUL */
    size_t count;
    size_t widths[TABLE_MAX_COLUMNS];
};

/* Adds the next cell, row by row. Control characters are escaped. */
void table_add(struct table *table, const char *format, ...) PRINTF_LIKE(2, 3);

/* Adds an indented line of any length under the row that has just been completed. */
void table_add_note(struct table *table, enum style style, struct slice text);

/* Prints the table, unless it has no rows, and frees it. */
void table_finish(struct table *table);
