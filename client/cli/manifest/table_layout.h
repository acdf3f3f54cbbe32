/* Works out, from its first rows, how a manifest of separated cells is laid out. */
#pragma once

#include "column_choice.h"

enum { SAMPLE_ROWS = 1000, MAX_TITLE_ROWS = 20 };

/* The start of a file, with room to split its rows in. */
struct table_sample {
    struct line_cursor start;
    const struct column_choice *choice;
    struct split_row *row;
};

/* Starts zeroed. */
struct table_layout {
    struct dialect dialect;
    size_t header_line; /* 0 without a header */
    size_t width;
    struct column_roles roles;
    size_t number_column; /* guessed to hold numbers, or NO_COLUMN */
    bool identifier_keys; /* a key that is a plain word stands out */
    bool hash_keys;       /* keys start with # */
    bool doubtful_header; /* the first row is data only because --columns says so */
    struct slice header[MAX_COLUMNS];
    struct slice names[MAX_COLUMNS]; /* empty for a skipped column */
    struct buffer storage;
};

MUST_CHECK status_t table_layout_init(struct table_layout *layout, struct table_sample sample);
void table_layout_describe(const struct table_layout *layout, struct buffer *out);
/* Whether the names in the row make it a header beyond doubt. */
bool table_layout_is_header(const struct column_choice *choice, const struct split_row *row);
/* The next row that is not blank, or false where the sample ends. */
bool table_sample_next(struct table_sample *sample, struct dialect dialect);
void table_layout_fini(struct table_layout *layout);
