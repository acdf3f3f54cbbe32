/* Reads a manifest one row at a time, in bounded memory. docs/internals/manifests.md has the rules. */
#pragma once

#include "manifest_row.h"

struct manifest;

/* "-" is stdin, and `options` may be NULL. Call manifest_free() even on failure. Messages start with the
   quoted path; the code is ST_BAD_ARGUMENT only for a malformed option. */
MUST_CHECK status_t manifest_new(const char *path, const struct manifest_options *options,
                                 struct manifest **manifest);
/* One line for people on the layout, header, columns and encoding that were chosen. */
const char *manifest_layout(const struct manifest *manifest);
/* Notes, as of what is skipped. Each is a line that ends in a line feed. */
struct slice manifest_notes(const struct manifest *manifest);
bool manifest_has_text(const struct manifest *manifest);
/* Fails if what is taken for the texts may be something else, such as phones or speakers' names. */
MUST_CHECK status_t manifest_check_text(const struct manifest *manifest);
/* ST_MISS at the end. The row is borrowed until the next call. A failure ends the file. */
MUST_CHECK status_t manifest_next(struct manifest *manifest, struct manifest_row *row);
void manifest_free(struct manifest *manifest);
