/* Splits a manifest's text into lines, and lines into cells. */
#pragma once

#include "lines.h"

enum { MAX_LINE_SIZE = 1 << 20, MAX_COLUMNS = 256 };

/* A separator is a byte, or one of these. With a space, all that follows the first word is one cell. */
enum { SEPARATOR_NONE = 0, SEPARATOR_SPACE = ' ' };

struct dialect {
    char separator;
    bool quoted; /* as spreadsheets quote; otherwise quotes are text */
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

struct line_cursor splitter_start(struct slice text);
/* The cursor has more than MAX_LINE_SIZE bytes, or the rest of the file. Gives ST_MISS at the end, and
 * ST_BAD_VALUE, without moving, at a line past the limit. */
MUST_CHECK status_t splitter_line(struct line_cursor *cursor, struct slice *line);
/* As splitter_line(). A quoted cell may span lines. */
MUST_CHECK status_t splitter_row(struct line_cursor *cursor, struct dialect dialect, struct split_row *row);
void splitter_at_space(struct split_row *row);
/* Whether there is nothing to read: no cell is filled, or it is a comment that cannot be a row. */
bool splitter_is_blank(const struct split_row *row, struct dialect dialect);
