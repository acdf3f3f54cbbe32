/* A text's IPA, clause by clause as espeak-ng's own command gives it. That command drops the end of a clause
 * or a word that overflows one of its buffers, so such a one is spoken in parts. */
#pragma once

#include "bytes.h"

struct clause {
    struct slice text; /* a part of the whole */
    struct buffer ipa;
};

/* Appends a struct clause for each, which together cover the text. */
void clauses_speak(struct buffer *clauses, struct slice text);
void clauses_fini(struct buffer *clauses);

static inline size_t clauses_count(const struct buffer *clauses) {
    return clauses->size / sizeof(struct clause);
}

static inline struct clause *clauses_at(const struct buffer *clauses, size_t index) {
    return (struct clause *)clauses->data + index;
}
