/* What a producer is given for a row, and the source that stands for it. A row that has more than texts and
 * numbers is left to Python's _building/rows.py, which gives the same source where both can. */
#pragma once

#include "bytes.h"
#include "phonocache.h"

/* In place of a column's name. */
#define WHOLE_ROW "the row"

struct argument {
    struct slice parameter; /* NO_SLICE for a file that no parameter takes */
    struct slice column, value;
    enum argument_kind {
        ARGUMENT_TEXT,
        ARGUMENT_JSON,
        ARGUMENT_CANONICAL, /* JSON that needs no respelling */
        ARGUMENT_FILE,      /* a path, which counts by the file's contents */
        ARGUMENT_ROW,       /* all the `cells` */
    } kind;
};

/* Serves for one row after another. */
struct row_call {
    struct buffer list, cells; /* of struct argument */
    /* What row_call_describe() makes of those. */
    struct buffer request; /* as in python_worker.h */
    struct buffer files;   /* as plan_load_files() gives them */
    pc_source source;
    struct buffer meaning, digests;
};

static inline void row_call_add(struct buffer *list, struct argument argument) {
    buffer_append(list, &argument, sizeof argument);
}

void row_call_clear(struct row_call *call);
bool row_call_is_lone_text(const struct row_call *call);
/* A file that cannot be read gets a digest of 0. */
MUST_CHECK status_t row_call_describe(struct row_call *call, pc_cache *cache, struct slice key,
                                      struct slice text);
void row_call_fini(struct row_call *call);

/* Notes what a source stands for beside its files' contents. `meaning` is the JSON that it is the digest of.
 */
void row_call_note_rest(struct buffer *files, struct slice meaning);

/* Whether a cell may name a file that the function opens itself. Its folder tells one corpus from another. */
bool row_call_may_be_path(struct slice column, struct slice text);
/* A cell's length for sorting batches: a number as it is, and otherwise its characters. */
double row_call_length(struct slice column, struct slice text);
