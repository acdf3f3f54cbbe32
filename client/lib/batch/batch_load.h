/* Makes one batch, on the thread that calls. */
#pragma once

#include "batch_plan.h"

/* Memory that a thread keeps from one batch to the next. */
struct batch_scratch {
    struct buffer payload, stored, blocks, numbers;
};

void batch_scratch_fini(struct batch_scratch *scratch);

struct batch_load {
    struct batch_scratch *scratch;
    bool may_fall_back; /* this is the caller's thread */
    bool was_cold;      /* a read had to wait for the disk */
};

/* Gives the batch all its columns or none. Without `may_fall_back`, one that needs a fallback gets none, and
 * that is no failure. */
MUST_CHECK status_t batch_load(const struct batch_plan *plan, struct batch *batch, struct batch_load *load);

/* Tells the kernel of the batch's records. */
void batch_advise(const struct batch_plan *plan, const struct batch *batch);
