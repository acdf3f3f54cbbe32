/* What all batches of a reader have in common, and which records one batch needs. */
#pragma once

#include "bytes.h"
#include "column_pool.h"

/* A dataset that some of the fields read. */
struct batch_source {
    pc_dataset *dataset;
    const pc_field *with_fallback; /* or NULL */
};

struct batch_plan {
    size_t field_count, corpus_count, source_count;
    pc_field *fields;  /* one corpus after another */
    size_t *source_of; /* for each of those */
    struct batch_source *sources;
    pc_shaping *shapings;       /* one for each field */
    struct column_pool **pools; /* likewise */
    uint64_t crop;
    uint64_t crop_unit; /* the least multiple of all hops */
};

/* Each pool keeps up to `spare` columns. Call batch_plan_fini() also after a failure. */
MUST_CHECK status_t batch_plan_init(struct batch_plan *plan, const pc_field *fields, size_t field_count,
                                    const pc_reader_options *options, size_t spare);
void batch_plan_fini(struct batch_plan *plan);

/* A *cell* is one field of one row. Its number is the field's times `count`, plus the row's. */
#define NO_CELL SIZE_MAX

/* A request, in one allocation of its own, with one query for each record that it needs. */
struct batch {
    size_t count;
    uint64_t seed;
    pc_room *rooms;
    uint32_t *corpora;
    pc_query *queries;   /* one source after another */
    size_t *starts;      /* where in those each source begins, and the last ends */
    size_t *query_of;    /* for each cell */
    size_t *first_cell;  /* for each query */
    size_t *next_cell;   /* for each cell, another with the same query */
    pc_column **columns; /* start as NULL */
};

MUST_CHECK status_t batch_new(const struct batch_plan *plan, const pc_request *request, struct batch **batch);
void batch_drop_columns(const struct batch_plan *plan, struct batch *batch);
void batch_free(const struct batch_plan *plan, struct batch *batch);

static inline size_t batch_field_at(const struct batch_plan *plan, const struct batch *batch, size_t field,
                                    size_t row) {
    return batch->corpora[row] * plan->field_count + field;
}
