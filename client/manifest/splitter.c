#include "splitter.h"

#include "cells.h"

enum { LINE_END_SAMPLE = 65536 };

/* A stray CR in a file of LF lines must not cut a text short, so CR ends lines only where it is the rule. */
struct line_cursor splitter_start(struct slice text) {
    size_t feeds = 0;
    size_t returns = 0;
    for (size_t i = 0; i < smaller(text.size, LINE_END_SAMPLE); i++) {
        uint8_t next = i + 1 < text.size ? text.data[i + 1] : 0;
        feeds += text.data[i] == '\n';
        returns += text.data[i] == '\r' && next != '\n' && next != '\r';
    }
    return (struct line_cursor){.rest = text, .cr_ends_lines = returns >= feeds};
}

status_t splitter_line(struct line_cursor *cursor, struct slice *line) {
    if (!cursor->rest.size)
        return ST_MISS;
    return line_cursor_take(cursor, MAX_LINE_SIZE, line)
               ? ST_OK
               : fail(ST_BAD_VALUE,
                      "the line is longer than the limit of 1 MiB; a manifest has one row a line");
}

void splitter_add_cell(struct split_row *row, struct slice cell) {
    cell = cell_trim(cell);
    if (row->count == MAX_COLUMNS) {
        if (cell.size)
            row->problem = "the row has more than the limit of 256 columns; remove some";
        return;
    }
    row->cells[row->count++] = cell;
    if (cell.size)
        row->used = row->count;
}

static struct slice up_to(struct slice text, char byte) {
    const uint8_t *found = text.size ? memchr(text.data, byte, text.size) : NULL;
    return found ? slice_of(text.data, (size_t)(found - text.data)) : text;
}

static bool looks_like_row(struct slice line, char separator) {
    struct slice first = up_to(line, separator);
    return first.size < line.size && cell_is_identifier(cell_trim(first)) &&
           !(cell_has_any(first, "\"") && first.data[0] != '"');
}

/* `line` starts after an opening quote, and is left after the closing one. Goes on to further lines, unless
   they look like rows: two stray quotes would otherwise swallow all the rows between them. */
static bool unquote(struct line_cursor *cursor, struct slice *line, char separator, const uint8_t *row_start,
                    struct buffer *out) {
    for (;;) {
        struct slice part = up_to(*line, '"');
        buffer_append(out, part.data, part.size);
        if (part.size == line->size) {
            if (splitter_line(cursor, line) != ST_OK || looks_like_row(*line, separator) ||
                line->data + line->size - row_start > MAX_LINE_SIZE)
                return false;
            buffer_append(out, "\n", 1);
            continue;
        }
        *line = slice_after(*line, part.size + 1);
        if (!line->size || line->data[0] != '"')
            return true;
        buffer_append(out, "\"", 1);
        *line = slice_after(*line, 1);
    }
}

/* Takes a quoted cell from `line`. Quotes that close before the cell does are text: `"Wait" she said`. */
static bool take_quoted(struct line_cursor *cursor, struct slice *line, char separator,
                        struct split_row *row) {
    struct slice cell = cell_trim(up_to(*line, separator));
    if (!cell.size || cell.data[0] != '"')
        return false;
    struct line_cursor ahead = *cursor;
    struct slice rest = slice_after(*line, (size_t)(cell.data - line->data) + 1);
    size_t start = row->unquoted.size;
    bool closed = unquote(&ahead, &rest, separator, row->raw.data, &row->unquoted);
    struct slice after = up_to(rest, separator);
    if (closed && !cell_trim(after).size) {
        splitter_add_cell(row, slice_after(buffer_slice(&row->unquoted), start));
        *cursor = ahead;
        *line = slice_after(rest, after.size);
        return true;
    }
    row->unquoted.size = start;
    if (!closed || rest.data > cell.data + cell.size)
        row->problem = "a quote opens a cell and does not close it; put the whole cell in quotes, and double "
                       "the quotes inside it";
    return false;
}

void splitter_at_spaces(struct split_row *row, size_t width) {
    struct slice rest = row->raw;
    row->count = row->used = 0;
    while (row->count + 1 < width) {
        struct slice word = cell_first_word(rest);
        splitter_add_cell(row, word);
        rest = cell_trim(slice_after(rest, word.size));
    }
    splitter_add_cell(row, rest);
}

static bool is_comment(struct slice text) {
    return text.size && text.data[0] == '#' && slice_is(cell_first_word(text), "#");
}

status_t splitter_row(struct line_cursor *cursor, struct dialect dialect, struct split_row *row) {
    struct slice line;
    TRY(splitter_line(cursor, &line));
    row->line = cursor->lines_read;
    row->raw = cell_trim(line);
    row->count = row->used = 0;
    row->problem = NULL;
    if (dialect.separator == SEPARATOR_SPACE) {
        splitter_at_spaces(row, dialect.width);
        return ST_OK;
    }
    if (dialect.separator == SEPARATOR_NONE && (!dialect.form || is_comment(row->raw))) {
        splitter_add_cell(row, line);
        return ST_OK;
    }
    /* Cells point into this buffer, so it must not move: it holds a whole row and one abandoned attempt. */
    if ((dialect.quoted || dialect.form) && !row->unquoted.data &&
        !buffer_extend(&row->unquoted, 2 * MAX_LINE_SIZE + 2))
        return fail_memory();
    row->unquoted.size = 0;
    if (dialect.form) {
        if (row->raw.size)
            dialect.form(cursor, row);
        return ST_OK;
    }
    for (;; line = slice_after(line, 1)) {
        if (!dialect.quoted || row->problem || !take_quoted(cursor, &line, dialect.separator, row)) {
            struct slice cell = up_to(line, dialect.separator);
            splitter_add_cell(row, cell);
            line = slice_after(line, cell.size);
        }
        if (!line.size)
            return ST_OK;
    }
}

bool splitter_is_blank(const struct split_row *row, struct dialect dialect) {
    if (!row->used)
        return !row->problem;
    return (row->used == 1 || dialect.separator == SEPARATOR_SPACE) && is_comment(row->cells[0]);
}
