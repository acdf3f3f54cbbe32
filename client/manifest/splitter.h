/* Splits a manifest's text into lines, and lines into cells. */
#pragma once

#include "lines.h"

enum { MAX_LINE_SIZE = 1 << 20, MAX_COLUMNS = 256 };

/* So many lines in a row may be blank or bad. */
enum { MAX_IDLE_LINES = 100000 };

/* A separator is a byte, or one of these. A space stands for any run of white space. */
enum { SEPARATOR_NONE = 0, SEPARATOR_SPACE = ' ' };

struct split_row;

/* Adds the cells of row->raw, which is not empty, or sets its problem. It may take further lines. */
typedef void line_form(struct line_cursor *cursor, struct split_row *row);

struct dialect {
    char separator;
    bool quoted;     /* as spreadsheets quote; otherwise quotes are text */
    size_t width;    /* with a space: the number of cells, of which the last is the rest of the line */
    line_form *form; /* in place of a separator; or NULL */
};

/* Starts zeroed, and is good for many rows. The cells are trimmed, and last until the next row. */
struct split_row {
    size_t line;
    struct slice raw; /* its first line, trimmed */
    struct slice cells[MAX_COLUMNS];
    size_t count;
    size_t used; /* the count without the empty cells at the end */
    const char *problem;
    struct buffer unquoted;
};

/* Empty for a column that the row lacks. */
static inline struct slice splitter_cell(const struct split_row *row, size_t column) {
    return column < row->count ? row->cells[column] : NO_SLICE;
}

struct line_cursor splitter_start(struct slice text);
/* The cursor has more than MAX_LINE_SIZE bytes, or the rest of the file. Gives ST_MISS at the end, and
 * ST_BAD_VALUE, without moving, at a line past the limit. */
MUST_CHECK status_t splitter_line(struct line_cursor *cursor, struct slice *line);
/* As splitter_line(). A quoted cell may span lines. */
MUST_CHECK status_t splitter_row(struct line_cursor *cursor, struct dialect dialect, struct split_row *row);
void splitter_add_cell(struct split_row *row, struct slice cell);
/* Splits row->raw anew. */
void splitter_at_spaces(struct split_row *row, size_t width);
/* Whether there is nothing to read: no cell is filled, or it is a comment that cannot be a row. */
bool splitter_is_blank(const struct split_row *row, struct dialect dialect);
