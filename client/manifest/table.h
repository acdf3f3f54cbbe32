/* A manifest of cells: a sample of its first rows, and the layout that is worked out from those. */
#pragma once

#include "column_choice.h"

enum { SAMPLE_ROWS = 1000, MAX_TITLE_ROWS = 20 };

/* The start of a file, with room to split its rows in. */
struct table_sample {
    struct line_cursor start;
    const struct column_choice *choice;
    struct split_row *row;
};

/* The rarer in prose, the earlier. */
extern const char separators[4];

/* Reads Excel's `sep=;` line. */
bool separator_declared(struct slice line, char *separator);
/* The next row that is not blank, or false where the sample ends. */
bool table_sample_next(struct table_sample *sample, struct dialect dialect);

enum above_header { ABOVE_ROW, ABOVE_TITLE, ABOVE_DOUBTFUL };

/* Starts zeroed. */
struct table_layout {
    const struct layout *named;
    bool is_chosen; /* with --layout */
    struct dialect dialect;
    size_t header_line; /* 0 without a header */
    size_t width;
    struct column_roles roles;
    size_t speaker_column;    /* guessed, or NO_COLUMN */
    size_t number_column;     /* guessed to hold numbers, or NO_COLUMN */
    size_t number_after_text; /* where rows may be short, the first column after the text with numbers; or
                                 NO_COLUMN */
    bool identifier_keys;     /* most keys are no plain words */
    bool is_guessed;          /* neither a header nor --columns says what the columns are */
    bool hash_keys;           /* keys start with # */
    struct {
        size_t line;
        enum above_header kind;
    } above[MAX_TITLE_ROWS];
    struct slice header[MAX_COLUMNS];
    struct slice names[MAX_COLUMNS]; /* empty for a skipped column */
    struct buffer storage;
};
