#include "text_table.h"

#include <stdarg.h>
#include <stdio.h>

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

struct note_head {
    size_t cells_before;
    enum style style;
};

void table_add_note(struct table *table, enum style style, struct slice text) {
    buffer_append(&table->notes, &(struct note_head){table->count, style}, sizeof(struct note_head));
    text_append_printable(&table->notes, text);
    buffer_append(&table->notes, "", 1);
}

/* Prints those from `offset` on that belong after so many cells, and gives the offset of the next. */
static size_t print_notes(const struct buffer *notes, size_t offset, size_t cells) {
    while (offset < notes->size && !notes->failed) {
        struct note_head head;
        memcpy(&head, notes->data + offset, sizeof head);
        if (head.cells_before > cells)
            break;
        const char *text = (const char *)notes->data + offset + sizeof head;
        screen_style(head.style);
        printf("  %s", text);
        screen_style(STYLE_PLAIN);
        putchar('\n');
        offset += sizeof head + strlen(text) + 1;
    }
    return offset;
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
    size_t next_note = 0;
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
            next_note = print_notes(&table->notes, next_note, i + 1);
            gap = 0;
        }
    }
    buffer_fini(&table->cells);
    buffer_fini(&table->notes);
}
