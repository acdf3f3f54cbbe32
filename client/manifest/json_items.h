/* Finds where each row of a JSON manifest starts and ends, without parsing it. */
#pragma once

#include "column_choice.h"
#include "layouts.h"

/* Set the container, and leave the rest zeroed. */
struct json_items {
    enum json_container container;
    enum { ITEMS_BEFORE, ITEMS_INSIDE, ITEMS_AFTER } place; /* of an array's or an object's brackets */
};

/* Both are JSON text. */
struct json_item {
    size_t line;
    struct slice name; /* empty unless the rows are by key */
    struct slice value;
};

/* Whether the text is meant as JSON. */
bool json_items_detect(struct line_cursor start);
/* Fails if it is JSON behind a comment or a Markdown fence, whose lines would be taken for a table's. */
MUST_CHECK status_t json_items_check_not_wrapped(struct line_cursor start);
enum json_container json_items_container(struct line_cursor start, const struct column_choice *choice);

/* As splitter_line(). Leaves item->line at 0 where it has only moved on. */
MUST_CHECK status_t json_items_next(struct json_items *items, struct line_cursor *cursor,
                                    struct json_item *item);
