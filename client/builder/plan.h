/* Every row of a build, and what becomes of it. Memory holds 64 bytes a row; keys, files and requests, beyond
 * the first 16 MiB of them, wait in a temporary file, which also lets a manifest come from a pipe. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "checksum.h"
#include "host.h"
#include "reporter.h"
#include "scoped_handles.h"

/* Once a build has run to its end, each row is in one of the last five. */
enum row_state {
    ROW_WANTED,
    ROW_TWIN,    /* wanted, and computed by an earlier row with equal inputs */
    ROW_WAITING, /* for its turn; see rounds.c */
    ROW_STORED,
    ROW_UNCHANGED,
    ROW_LACKING, /* its file cannot be read; see build_settle_lacking() */
    ROW_REPEATED,
    ROW_REJECTED,
    ROW_STATES,
};

struct row {
    uint8_t key_digest[DIGEST_SIZE];
    pc_source source;
    uint64_t offset; /* of its key, and then the notes of its files and its request, in those */
    uint32_t files_size, request_size;
    uint32_t line;             /* 0 if the row does not stand in that file itself */
    uint32_t next_twin;        /* 0 for none, as the first row is nobody's twin */
    uint16_t key_size : 14;    /* 0 if it has no usable key */
    uint16_t keeps_record : 1; /* though it is rejected */
    uint16_t has_failed : 1;   /* in the producer, as it may not have for another rank */
    uint16_t manifest : 13;
    uint16_t state : 3;
};

enum { PLAN_MAX_MANIFESTS = 1 << 13 };

struct plan {
    const json_t *manifests; /* their paths */
    const struct reporter *reporter;
    const struct build_host *host; /* if there is one, it is told of bad rows in place of the reporter */
    struct buffer start;           /* what comes before the file */
    FILE *file;
    uint64_t file_size;
    struct buffer rows;
    struct buffer lengths; /* a float for each row, if batches go by length */
    size_t first;          /* the rows before it are of earlier rounds, and settled */
    size_t counts[ROW_STATES];
    struct buffer by_key; /* uint32_t row numbers, once plan_settle_duplicates() has sorted them */
    struct buffer loaded;
};

static inline size_t plan_count(const struct plan *plan) {
    return plan->rows.size / sizeof(struct row);
}

static inline struct row *plan_row(const struct plan *plan, size_t index) {
    return (struct row *)plan->rows.data + index;
}

static inline bool plan_has_record(const struct plan *plan, size_t index) {
    return plan_row(plan, index)->state >= ROW_STORED && plan_row(plan, index)->state <= ROW_LACKING;
}

/* Call plan_fini() even if this fails. */
MUST_CHECK status_t plan_init(struct plan *plan, const json_t *manifests, const struct reporter *reporter);
void plan_fini(struct plan *plan);

/* Adds a wanted row, with the manifest, line and source of `row`. */
MUST_CHECK status_t plan_add(struct plan *plan, struct row row, struct slice key, struct slice files,
                             struct slice request);

/* Both last until the next load. `request` may be NULL. */
MUST_CHECK status_t plan_load(struct plan *plan, size_t index, struct slice *key, struct slice *request);
/* The same for its NOTE_FILEs, whose names are paths, and perhaps a NOTE_REST. */
MUST_CHECK status_t plan_load_files(struct plan *plan, size_t index, struct slice *key, struct slice *files);

enum { GROUP_SIZE = 1024 };

/* Rows that go to the daemon together. Starts zeroed. */
struct row_group {
    size_t count;
    uint32_t rows[GROUP_SIZE];
    pc_query queries[GROUP_SIZE];
    struct buffer keys;
};

static inline void row_group_fini(struct row_group *group) {
    buffer_fini(&group->keys);
}

#define SCOPED_GROUP SCOPED(row_group_fini) struct row_group

/* Gives each of the group's rows its query, with its key and, if wanted, its source. */
MUST_CHECK status_t plan_load_group(struct plan *plan, struct row_group *group, bool with_sources);
/* Makes a list of the keys of the rows in these states, for the caller to free even if this fails. */
MUST_CHECK status_t plan_list_keys(struct plan *plan, enum row_state first, enum row_state last,
                                   pc_key_list **keys);

void plan_mark(struct plan *plan, size_t index, enum row_state state);
/* Marks the row rejected, and reports `file:line: key: cause`. `reply` is the worker's, or NULL. */
MUST_CHECK status_t plan_reject(struct plan *plan, size_t index, const char *cause, const json_t *reply);

/* Call once for each round. Of rows with one key, exact repeats are harmless; if any two differ, all are
 * rejected. */
MUST_CHECK status_t plan_settle_duplicates(struct plan *plan);
/* The first row with this key, or NULL. */
const struct row *plan_find(const struct plan *plan, struct slice key);

/* Makes each wanted row whose source an earlier one has that row's twin. */
MUST_CHECK status_t plan_link_twins(struct plan *plan);
