/* Turns a record's checked bytes into the value that a caller sees. */
#pragma once

#include "public.h"
#include "record.h"

struct pc_record {
    struct record layout;
    pc_value value;
    uint64_t shape[MAX_DIMENSIONS]; /* of a value that is one array */
    bool is_checked;                /* its trace has been found to hold */
    void *tree;                     /* the nodes and shapes of any other */
    _Alignas(16) uint8_t bytes[];
};

/* Room for `size` bytes. NULL without memory. */
pc_record *record_new(size_t size);

/* Builds `value` from a record that holds all of its payload, or with `blocks` its head and those blocks.
 * Only in the first case do arrays get their data. Where there are coded bytes, a plain record takes the
 * place of `*record`. That has no checksums, but its layout keeps the stored record's. */
MUST_CHECK status_t record_decode(pc_record **record, const struct slice *blocks);

/* A decoded copy of a whole record that has just been encoded or checked. */
MUST_CHECK status_t record_copy(struct slice bytes, pc_record **record);

/* Where in the payload the data of one of the record's arrays lie. */
size_t record_array_offset(const pc_record *record, const pc_value *array);

/* Makes a part of a whole record. Even a small one may have many blocks, if it is coded. */
void record_keep_blocks(pc_record *record, struct slice blocks);

static inline void scoped_record_free(pc_record **record) {
    pc_record_free(*record);
}

#define SCOPED_RECORD SCOPED(scoped_record_free) pc_record

/* Hands on a SCOPED_RECORD. */
static inline pc_record *record_take(pc_record **scoped) {
    pc_record *record = *scoped;
    *scoped = NULL;
    return record;
}

/* Whether it has the query's key and source. */
static inline bool record_answers(const struct record *head, pc_query query) {
    return slice_equal(head->key, slice_of_bytes(query.key)) &&
           record_has_source(head, slice_of_source(query.source));
}
