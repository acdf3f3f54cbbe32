/* Reads a manifest one row at a time, in bounded memory. docs/manifests.md has the rules. */
#pragma once

#include "bytes.h"

struct manifest;

struct manifest_options {
    const char *columns;  /* "key,speaker,text" ("_" or "" skips one) or "key=path,text=sentence"; or NULL */
    const char *encoding; /* any iconv name; NULL to detect */
    bool text_optional;   /* the producer may need no text, so a file of keys alone is a manifest */
};

struct manifest_column {
    struct slice name;
    struct slice value;
    bool is_json; /* the value is JSON text: a JSON Lines field that is not a string */
};

/* Without a problem, all of a row is valid UTF-8, and key and text are trimmed. With one, it has only its
   line and, where one can be told, its key. */
struct manifest_row {
    size_t line; /* where it starts, from 1 */
    struct slice key;
    struct slice text;
    const struct manifest_column *columns;
    size_t column_count;
    const char *problem; /* NULL, or why the row cannot be used, with the next step */
};

/* "-" is stdin, and `options` may be NULL. Call manifest_free() even on failure. Messages start with the
   quoted path; the code is ST_BAD_ARGUMENT only for a malformed option. */
MUST_CHECK status_t manifest_new(const char *path, const struct manifest_options *options,
                                 struct manifest **manifest);
/* One line for people on the separator, header, columns and encoding that were chosen. */
const char *manifest_layout(const struct manifest *manifest);
bool manifest_has_text(const struct manifest *manifest);
/* ST_MISS at the end. The row is borrowed until the next call. A failure ends the file. */
MUST_CHECK status_t manifest_next(struct manifest *manifest, struct manifest_row *row);
void manifest_free(struct manifest *manifest);
