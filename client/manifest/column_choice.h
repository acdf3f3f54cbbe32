/* What --columns asks for, and which of a row's names stand for key and text. */
#pragma once

#include "cells.h"
#include "splitter.h"
#include "text.h"

#define NO_COLUMN SIZE_MAX

/* Starts zeroed. Its slices point into the option's text. */
struct column_choice {
    struct slice listed[MAX_COLUMNS]; /* from "key,_,text"; empty for a skipped column */
    size_t listed_count;
    struct slice named[ROLE_COUNT]; /* from "key=path,text=sentence" */
    struct slice in_key;            /* the first column that --key names; it may stand in for the key */
    bool text_optional, wants_phones;
    bool omits_json; /* a column that is JSON gets no value */
};

struct column_roles {
    size_t key;
    size_t text;
    size_t fallback; /* the text where that column is empty */
};

MUST_CHECK status_t column_choice_parse(struct column_choice *choice, const char *option);
/* Lists a layout's columns, which are well formed. */
void column_choice_list(struct column_choice *choice, const char *columns);
/* The argument of --columns that gives these roles, such as key,_,text. */
struct formatted column_listing(size_t width, size_t key, size_t text);
bool column_choice_is_named(const struct column_choice *choice);
struct column_roles column_choice_listed_roles(const struct column_choice *choice);
/* Goes by the names in the option, and by known names for the rest. */
struct column_roles column_choice_find(const struct column_choice *choice, const struct slice *names,
                                       size_t count);
/* Whether `roles` has all that the producer and the option ask for. */
bool column_choice_is_met(const struct column_choice *choice, struct column_roles roles);
/* Whether the names in the row make it a header beyond doubt. */
bool column_choice_is_header(const struct column_choice *choice, const struct split_row *row);
/* The failure for names that do not meet the choice. `place` says whose they are. */
MUST_CHECK status_t column_choice_fail(const struct column_choice *choice, const char *place,
                                       const struct slice *names, size_t count);

/* Counts the first rows in which a column is named like a text too, and has other words than the text. Starts
 * zeroed. */
struct rival_vote {
    size_t rows, rivals;
    struct quoted text, rival; /* the two names in the first such row */
};

/* False once it needs no more rows. */
bool rival_vote_add(struct rival_vote *vote, const struct column_choice *choice, const struct slice *names,
                    const struct slice *cells, size_t count);
/* Fails if most rows have such a column. */
MUST_CHECK status_t rival_vote_check(const struct rival_vote *vote);
