/* Reads a manifest of `key|text` lines, one row at a time. */
#pragma once

#include "bytes.h"

struct manifest;

/* Borrowed until the next row. */
struct manifest_row {
    size_t line;
    struct slice key;
    struct slice text;
    const char *problem; /* NULL, or why the row cannot be used */
};

MUST_CHECK status_t manifest_new(const char *path, struct manifest **manifest);
/* ST_MISS at the end. */
MUST_CHECK status_t manifest_next(struct manifest *manifest, struct manifest_row *row);
void manifest_free(struct manifest *manifest);
