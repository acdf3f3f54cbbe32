/* Fetches a batch of records: directly where it can, and through the socket for the rest. */
#pragma once

#include "dataset.h"

/* Not on the wire: the key has yet to be answered. */
enum { OUTCOME_PENDING = 0xff };

struct fetch {
    pc_dataset *dataset;
    const pc_query *queries;
    size_t count;
    enum part part;
    struct slice blocks;
    enum effort effort;

    pc_record **records; /* decoded, and NULL except for a hit; NULL with PART_NONE */
    uint8_t *outcomes;
    uint64_t generation; /* that all the hits came from; 0 while there are none */
    bool no_dataset;     /* all are misses, and this thread's message says why */
};

/* Fills `records` and `outcomes`. On failure no record is left. */
MUST_CHECK status_t fetch_run(struct fetch *fetch);
void fetch_discard(struct fetch *fetch);

/* ST_OK for a hit; else ST_MISS or ST_CORRUPT, with a message that names the key. */
status_t fetch_explain(const struct fetch *fetch, size_t index);
