#include "table.h"

#include <stdarg.h>
#include <stdio.h>

#include "text.h"

static size_t characters(const char *text) {
    size_t count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

void table_add(struct table *table, const char *format, ...) {
    char cell[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cell, sizeof cell, format, arguments);
    va_end(arguments);
    size_t start = table->cells.size;
    text_append_printable(&table->cells, slice_of_text(cell));
    size_t *width = &table->widths[table->count++ % strlen(table->alignment)];
    *width = larger(*width, characters(buffer_text(&table->cells) + start));
    buffer_append(&table->cells, "", 1);
}

void table_finish(struct table *table) {
    size_t columns = strlen(table->alignment);
    const char *cell = buffer_text(&table->cells);
    int gap = 0;
    for (size_t i = 0; i < table->count && !table->cells.failed; i++, cell += strlen(cell) + 1) {
        size_t column = i % columns;
        int padding = (int)(table->widths[column] - characters(cell));
        bool right = table->alignment[column] == 'r';
        gap += right ? padding : 0;
        if (*cell) {
            printf("%*s%s", gap, "", cell);
            gap = 0;
        }
        gap += (right ? 0 : padding) + 2;
        if (column + 1 == columns) {
            putchar('\n');
            gap = 0;
        }
    }
    buffer_fini(&table->cells);
}
