/* Cuts a plan's wanted rows into batches. With lengths it sorts each window of rows, the longest first:
 * little is padded, and a batch that is too large for the GPU shows at once. */
#pragma once

#include "plan.h"
#include "worker_pool.h"

struct batches {
    const struct plan *plan;
    size_t batch_size; /* 0 counts as 1 */
    double max_tokens; /* 0 for no limit */
    size_t next_row;
    struct buffer window; /* uint32_t row numbers */
    size_t at, left;      /* the place in it, and what remains of the current batch */
};

/* Set the first three fields before. Call batches_fini() even if this fails. */
MUST_CHECK status_t batches_init(struct batches *batches);
bool batches_next(struct batches *batches, struct task *task);
void batches_fini(struct batches *batches);
