/* Makes one batch, on the thread that calls. */
#pragma once

#include "column_pool.h"

/* What all batches of a reader have in common. */
struct batch_plan {
    pc_field *fields;
    struct column_pool **pools; /* one for each field */
    size_t field_count;
};

struct batch_load {
    const pc_query *queries;
    size_t count;
    const pc_room *rooms;
    pc_column **columns; /* start as NULL; a dataset whose columns are there is not read again */
    bool may_fall_back;  /* this is the caller's thread */
    bool was_cold;       /* a read had to wait for the disk */
};

/* Without `may_fall_back`, the columns of a dataset that needs its fallback stay NULL. `scratch` is the
 * thread's own. After a failure the caller frees the columns. */
MUST_CHECK status_t batch_load(const struct batch_plan *plan, struct batch_load *load,
                               struct buffer *scratch);

/* Tells the kernel of the batch's records. */
void batch_advise(const struct batch_plan *plan, const pc_query *queries, size_t count);
