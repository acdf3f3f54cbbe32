/* The named ways in which a manifest holds its rows. docs/reference/manifests.md has an example of each. */
#pragma once

#include <jansson.h>

#include "table.h"

enum json_container { JSON_ANY_CONTAINER, JSON_IN_LINES, JSON_IN_ARRAY, JSON_IN_TURN, JSON_BY_KEY };

/* A file has the first layout whose signature most of its first rows fit. One without a signature is a name
 * for what its reader works out by itself. */
struct layout {
    const char *name;
    bool is_json;

    /* For rows of cells. */
    struct dialect dialect; /* all zero for whichever separator the file has */
    const char *columns;    /* as --columns lists them; NULL to go by a header or by the contents */
    bool (*fits_row)(const struct split_row *row); /* is given as many cells as there are columns */
    /* What a row has to look like, where one that does not fit would be misread. Else NULL. */
    const char *strict_form;
    size_t numbered; /* a column, from 0, that is also named as the general guess would name it; or 0 */

    /* For JSON. */
    enum json_container container;
    bool (*fits_object)(const json_t *object);
    const char *text;   /* the text's path, where no known name has it */
    const char *list;   /* an array that may have one item at most, as the text is in the first */
    const char *offset; /* a field that is added to the key after "@"; keys have to repeat without it */
};

/* Ends with one that has no name. */
extern const struct layout layouts[];

/* ST_BAD_ARGUMENT, with the list of names, if there is none. */
MUST_CHECK status_t layout_by_name(const char *name, const struct layout **layout);
/* For a manifest of cells. Gives NULL if no signature fits, and fails if the rows can be read in two ways. */
MUST_CHECK status_t layout_match(struct table_sample sample, const struct layout **found);
/* The layout's own dialect, or else the file's. */
MUST_CHECK status_t layout_dialect(const struct layout *layout, struct table_sample sample,
                                   struct dialect *dialect);
