/* The first rows of a manifest, from which its layout is worked out. */
#pragma once

#include "column_choice.h"

enum { SAMPLE_ROWS = 1000, RIVAL_SAMPLE_ROWS = 50, MAX_TITLE_ROWS = 20 };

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
