#pragma once

#include "dataset.h"

struct pc_batch {
    pc_dataset *dataset;
    struct buffer records;
    size_t count;
    double seconds;
    struct sendings *sendings; /* of the records before these; may be NULL */
};

/* Stores the batch's own records. Those that it could not store stay. */
MUST_CHECK status_t batch_store(pc_batch *batch);

/* Waits for what batch_send() has begun. What that could not store goes back into the batch. */
MUST_CHECK status_t sendings_await(pc_batch *batch);
void sendings_free(struct sendings *sendings);
