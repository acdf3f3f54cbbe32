/* What reads the rows of one family of layouts. manifest.c chooses it, and checks each row that it gives. */
#pragma once

#include "column_choice.h"
#include "layouts.h"
#include "manifest_row.h"

struct row_source {
    struct line_cursor start;
    const struct layout *layout; /* from --layout; or NULL */
    const struct column_choice *choice;
    struct buffer *notes;         /* see manifest_notes() */
    struct failure *text_refusal; /* see manifest_check_text() */
};

struct row_reader {
    size_t state_size; /* the state starts zeroed, and fini() is called even if init() fails */
    status_t (*init)(void *state, struct row_source source);
    bool (*has_text)(const void *state);
    /* One line for people on how the file was understood. */
    void (*describe)(const void *state, struct buffer *out);
    /* Moves the cursor on. Leaves row->line at 0 for what is no row, such as a header. */
    status_t (*next)(void *state, struct line_cursor *cursor, struct manifest_row *row);
    void (*fini)(void *state);
};

extern const struct row_reader json_rows_reader, table_rows_reader;
