#include "text_table.h"

#include <stdarg.h>
#include <stdio.h>

#include "screen.h"
#include "text.h"

static void add_cell(struct table *table, struct slice cell) {
    size_t start = table->cells.size;
    text_append_printable(&table->cells, cell);
    size_t *width = &table->widths[table->count++ % strlen(table->alignment)];
    *width = larger(*width, screen_text_width(slice_after(buffer_slice(&table->cells), start)));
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

/* A column that is left out gets the width 0. */
static void fit_to_screen(struct table *table, size_t columns) {
    size_t total = 2 * (columns - 1);
    for (size_t column = 0; column < columns; column++)
        total += table->widths[column];
    for (size_t column = columns; column-- > 0 && total > screen_width();) {
        if (table->alignment[column] == 'R') {
            total -= table->widths[column] + 2;
            table->widths[column] = 0;
        }
    }
}

void table_finish(struct table *table) {
    size_t columns = strlen(table->alignment);
    if (screen_can_redraw(fileno(stdout)))
        fit_to_screen(table, columns);
    const char *cell = buffer_text(&table->cells);
    int gap = 0;
    for (size_t i = 0; i < table->count && !table->cells.failed; i++, cell += strlen(cell) + 1) {
        size_t column = i % columns;
        if (table->widths[column] == 0)
            continue;
        int padding = (int)(table->widths[column] - screen_text_width(slice_of_text(cell)));
        bool right = table->alignment[column] != 'l';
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
