/* Records on their way to the daemon. */
#pragma once

#include "dataset.h"

static inline size_t outgoing_limit(const pc_dataset *dataset) {
    size_t limit = dataset->cache->max_value_size;
    return limit ? limit : CEILING_VALUE_SIZE;
}

/* Appends a plain record without checksums, if the value is fit for this dataset. On failure `out` is as it
 * was.
 * `*rounded`, unless NULL, says whether the tolerance has changed it. */
MUST_CHECK status_t outgoing_encode(pc_dataset *dataset, struct buffer *out, pc_query query,
                                    struct slice trace, const pc_value *value, bool *rounded);
/* Compresses that record, which lies at `start`, if the dataset wants that. On failure it is dropped. */
MUST_CHECK status_t outgoing_compress(const pc_dataset *dataset, struct buffer *out, size_t start);

struct pc_batch {
    pc_dataset *dataset;
    struct buffer records;
    size_t count;
    double seconds;
    struct sendings *sendings; /* of the records before these; may be NULL */
};

/* Stores the batch's own records. Those that it could not store stay. */
MUST_CHECK status_t batch_store(pc_batch *batch);
