/* How a manifest is to be read, and one row of it. */
#pragma once

#include <jansson.h>

#include "bytes.h"

/* Each text may be NULL. */
struct manifest_options {
    const char *layout;     /* a name from layouts.c */
    const char *columns;    /* "key,speaker,text" ("_" or "" skips one) or "key=path,text=sentence" */
    const char *key;        /* a pattern, as in "{path}:{offset}" */
    const char *encoding;   /* any iconv name */
    bool text_optional;     /* the producer may need no text, so a file of keys alone is a manifest */
    bool defers_text_check; /* the caller calls manifest_check_text() before it uses a text */
    bool wants_phones;      /* the producer takes IPA, so such a column is the text */
    bool reads_object;      /* the caller takes JSON values from a row's object, so they need no text */
};

struct manifest_column {
    struct slice name;
    struct slice value;
    bool is_json; /* the value is JSON text: a field that is not a string */
};

/* Without a problem, all of a row is valid UTF-8, and key and text are trimmed. With one, it has only its
   line and, where one can be told, its key. */
struct manifest_row {
    size_t line; /* where it starts, from 1 */
    struct slice key;
    struct slice text;
    const struct manifest_column *columns;
    size_t column_count;
    const json_t *object; /* NULL unless the file is JSON; its members are the first columns */
    const char *no_text;  /* NULL, or why the text is empty, for a producer that needs it */
    const char *problem;  /* NULL, or why the row cannot be used, with the next step */
};

/* "key" and "text" are always found. */
bool manifest_row_find(const struct manifest_row *row, struct slice name, struct manifest_column *column);
/* Appends the pattern with each {column} filled in, or {field.0.inner} for JSON. ST_BAD_VALUE, in words that
   name the option, if the row lacks one or has it empty while `needs_values`. */
MUST_CHECK status_t manifest_row_expand(const struct manifest_row *row, const char *option,
                                        const char *pattern, bool needs_values, struct buffer *out);
/* One line for people on what the row's columns hold. */
void manifest_row_describe(const struct manifest_row *row, struct buffer *out);
