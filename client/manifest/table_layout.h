/* Works out, from its first rows, how a manifest of cells is laid out. */
#pragma once

#include "row_reader.h"
#include "table_sample.h"

enum above_header { ABOVE_ROW, ABOVE_TITLE, ABOVE_DOUBTFUL };

/* Starts zeroed. */
struct table_layout {
    const struct layout *named;
    struct dialect dialect;
    size_t header_line; /* 0 without a header */
    size_t width;
    struct column_roles roles;
    size_t number_column;     /* guessed to hold numbers, or NO_COLUMN */
    size_t number_after_text; /* where rows may be short, the first column after the text with numbers; or
                                 NO_COLUMN */
    bool identifier_keys;     /* most keys are no plain words */
    bool is_guessed;          /* neither a header nor --columns says what the columns are */
    bool hash_keys;           /* keys start with # */
    bool doubtful_header;     /* the first row is data only because --columns says so */
    struct {
        size_t line;
        enum above_header kind;
    } above[MAX_TITLE_ROWS];
    struct slice header[MAX_COLUMNS];
    struct slice names[MAX_COLUMNS]; /* empty for a skipped column */
    struct buffer storage;
};

/* `row` is room to split rows in. */
MUST_CHECK status_t table_layout_init(struct table_layout *layout, struct row_source source,
                                      struct split_row *row);
void table_layout_describe(const struct table_layout *layout, struct buffer *out);
void table_layout_fini(struct table_layout *layout);
