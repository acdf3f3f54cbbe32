/* What reads the rows of one kind of manifest. manifest.c lists them, and checks each row that they give. */
#pragma once

#include "column_choice.h"
#include "manifest.h"

struct row_reader {
    /* Whether the text is meant as this kind. NULL for the last in the list, which takes what is left. */
    bool (*detect)(struct line_cursor start);
    size_t state_size; /* the state starts zeroed, and fini() is called even if init() fails */
    status_t (*init)(void *state, struct line_cursor start, const struct column_choice *choice);
    bool (*has_text)(const void *state);
    /* One line for people on how the file was understood. */
    void (*describe)(const void *state, struct buffer *out);
    /* Reads at least one line. Leaves row->line at 0 for what is no row, such as a header. */
    status_t (*next)(void *state, struct line_cursor *cursor, struct manifest_row *row);
    void (*fini)(void *state);
};

extern const struct row_reader json_rows_reader, table_rows_reader;
