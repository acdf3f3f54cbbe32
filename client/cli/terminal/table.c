#include "table.h"

#include <stdarg.h>
#include <stdio.h>

#include "screen.h"
#include "text.h"

static void add_cell(struct table *table, struct slice cell) {
    size_t start = table->cells.size;
    text_append_printable(&table->cells, cell);
    size_t *width = &table->widths[table->count++ % strlen(table->alignment)];
    *width = larger(*width, text_width(slice_after(buffer_slice(&table->cells), start)));
    buffer_append(&table->cells, "", 1);
}

void table_add(struct table *table, const char *format, ...) {
    char cell[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cell, sizeof cell, format, arguments);
    va_end(arguments);
    for (const char *heading = table->count ? "" : table->headings; *heading; heading += *heading == ',') {
        add_cell(table, slice_of(heading, strcspn(heading, ",")));
        heading += strcspn(heading, ",");
    }
    add_cell(table, slice_of_text(cell));
}

void table_finish(struct table *table) {
    size_t columns = strlen(table->alignment);
    const char *cell = buffer_text(&table->cells);
    int gap = 0;
    for (size_t i = 0; i < table->count && !table->cells.failed; i++, cell += strlen(cell) + 1) {
        size_t column = i % columns;
        int padding = (int)(table->widths[column] - text_width(slice_of_text(cell)));
        bool right = table->alignment[column] == 'r';
        if (i == 0)
            screen_style(STYLE_BOLD);
        gap += right ? padding : 0;
        if (*cell) {
            printf("%*s%s", gap, "", cell);
            gap = 0;
        }
        gap += (right ? 0 : padding) + 2;
        if (column + 1 == columns) {
            if (i == column)
                screen_style(STYLE_PLAIN);
            putchar('\n');
            gap = 0;
        }
    }
    buffer_fini(&table->cells);
}
