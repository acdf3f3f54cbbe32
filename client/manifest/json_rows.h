/* Reads the rows of a JSON Lines manifest. */
#pragma once

#include <jansson.h>

#include "column_choice.h"
#include "manifest.h"

/* Starts zeroed. */
struct json_rows {
    struct buffer fields[ROLE_COUNT]; /* the chosen names; empty where there is none */
    json_t *object;
    struct manifest_column columns[MAX_COLUMNS];
    size_t count;
    struct buffer storage;
    char problem[512];
};

/* Whether the text is meant as JSON, in lines or not. */
bool json_rows_detect(struct line_cursor start);
MUST_CHECK status_t json_rows_init(struct json_rows *rows, struct line_cursor start,
                                   const struct column_choice *choice);
bool json_rows_have_text(const struct json_rows *rows);
void json_rows_describe(const struct json_rows *rows, struct buffer *out);
/* Reads one line. Leaves row->line at 0 for a blank one. */
MUST_CHECK status_t json_rows_next(struct json_rows *rows, struct line_cursor *cursor,
                                   struct manifest_row *row);
void json_rows_fini(struct json_rows *rows);
