/* One entry of a variant's log. It describes all of the variant's records, so a reader needs no earlier one.
 */
#pragma once

#include <jansson.h>

#include "object.h"

enum { MAX_SEGMENTS = 256 };

#define COMMIT_NUMBERS(X) \
    X(number)  /* 0 before the first */ \
    X(writer)  /* a tag, by which a lost reply is told from a lost race */ \
    X(version) /* the writer of the first commit, or of the last one that replaced everything */ \
    X(first)   /* that commit's number */ \
    X(started) /* its Unix time, in microseconds */ \
    X(changed) /* the number of this version's last commit that outdated a record, or 0 */ \
    X(records) \
    X(bytes)

struct segment_name {
    struct object object;
    uint64_t keys; /* at most */
};

struct commit {
#define X(name) uint64_t name;
    COMMIT_NUMBERS(X)
#undef X
    struct object outdated; /* the list of what this very commit has outdated; of size 0 if there is none */
    json_t *evidence;       /* of what made the values; may be NULL */
    size_t segment_count;
    struct segment_name segments[MAX_SEGMENTS]; /* the oldest first */
};

/* The caller releases the evidence. */
MUST_CHECK status_t commit_parse(struct slice bytes, uint64_t seed, struct commit *commit);
MUST_CHECK status_t commit_format(const struct commit *commit, uint64_t seed, struct buffer *out);
