/* A text file's lines, in any of the encodings and line ends that a manifest may have. */
#pragma once

#include "decoder.h"
#include "json_walk.h"
#include "text.h"

/* A place in the text. Copy it to look ahead. */
struct line_cursor {
    struct slice rest;
    size_t lines_read;
    bool cr_ends_lines;
};

/* Takes the next line, without its end. False, without moving, if it is longer than `limit`. */
bool line_cursor_take(struct line_cursor *cursor, size_t limit, struct slice *line);

struct lines {
    const char *path;
    struct decoder decoder;
    struct line_cursor cursor;
};

/* Skips a byte order mark. Call lines_fini() even if this fails. */
MUST_CHECK status_t lines_init(struct lines *lines, const char *path);
/* The next line without white space around it, until the next call. ST_MISS at the end. */
MUST_CHECK status_t lines_next(struct lines *lines, struct slice *line);
void lines_fini(struct lines *lines);
/* Reads the rest of the file as JSON instead. */
struct json_walk lines_as_json(struct lines *lines, size_t flags, const char *complaint);

static inline struct formatted lines_place(const struct lines *lines) {
    return text_format("%s:%zu", lines->path, lines->cursor.lines_read);
}

/* Calls `visit` with each line, blank ones too, until it fails, or gives ST_MISS to stop. */
MUST_CHECK status_t lines_each(const char *path,
                               status_t (*visit)(void *context, const struct lines *lines, struct slice line),
                               void *context);

/* Takes the first word, and the white space behind it, off the text. */
struct slice take_word(struct slice *text);
/* A whole word as a decimal integer. */
bool word_is_integer(struct slice word, int64_t *number);
/* Appends integers of `width` bytes, from words that white space or commas separate. */
MUST_CHECK status_t append_integers(struct buffer *out, struct slice text, size_t width);
