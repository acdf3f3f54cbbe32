/* Parses JSON into Jansson's values, piece by piece.
 *
 * Jansson's own parser (2.14) ignores a failure to grow its token buffer. It then drops a byte from a string
 * or a number, which would change a config and its fingerprint, or fails an assertion, or overruns the
 * buffer. And its tree of a whole text takes up to 75 times the text's size, so a caller here can name what
 * is kept. */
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
    bool as_python;        /* accepts the numbers of json_numbers.h */
    bool saw_python;       /* is set by the first of them */
};

/* Has to take or skip the member's value. `name` is followed by a NUL. */
typedef status_t json_visitor(void *context, struct slice name);

/* Reads an object. */
MUST_CHECK status_t json_walk_members(struct json_walk *walk, json_visitor *visit, void *context);

/* Checks a value, and keeps nothing of it. */
MUST_CHECK status_t json_walk_skip(struct json_walk *walk);

/* Reads a value, for the caller to release. With `names`, which ends with NULL, its objects at any depth keep
 * only those members. If that is still far more than a description of a record, it gives ST_OK and NULL, with
 * the cause as this thread's message. */
MUST_CHECK status_t json_walk_take(struct json_walk *walk, const char *const *names, json_t **value);

/* Fails if more than white space is left. */
MUST_CHECK status_t json_walk_end(struct json_walk *walk);
