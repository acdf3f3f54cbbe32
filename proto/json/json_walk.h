/* Reads a JSON text piece by piece. jansson's tree of a whole text takes up to 75 times the text's size, so
 * it is given one string or number at a time, and only what the caller names is kept. */
#pragma once

#include <jansson.h>

#include "bytes.h"

struct json_walk {
    struct slice rest; /* the unread text, or a window on it */
    /* Moves the window until it has `wanted` bytes, or all that is left. NULL if `rest` is all. */
    status_t (*fill)(void *source, struct slice *rest, size_t wanted);
    void *source;
    size_t flags;          /* JSON_ALLOW_NUL, and JSON_REJECT_DUPLICATES for the members that are kept */
    const char *complaint; /* starts the message about a misplaced character */
};

/* Has to take or skip the member's value. `name` is followed by a NUL. */
typedef status_t json_visitor(void *context, struct slice name);

/* Reads an object. */
MUST_CHECK status_t json_walk_members(struct json_walk *walk, json_visitor *visit, void *context);

/* Checks a value, and keeps nothing of it. */
MUST_CHECK status_t json_walk_skip(struct json_walk *walk);

/* Reads a value, for the caller to release. Its objects, at any depth, keep only the members in `names`,
 * which ends with NULL. If that is still far more than a description of a record, it gives ST_OK and NULL,
 * with the cause as this thread's message. */
MUST_CHECK status_t json_walk_take(struct json_walk *walk, const char *const *names, json_t **value);

/* Fails if more than white space is left. */
MUST_CHECK status_t json_walk_end(struct json_walk *walk);
