/* Works out, from its first rows, how a manifest of separated cells is laid out. */
#pragma once

#include "table_sample.h"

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
void table_layout_fini(struct table_layout *layout);
