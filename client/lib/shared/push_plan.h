/* Finds which of the daemon's records the remote lacks. */
#pragma once

#include "tracker.h"
#include "unpublished.h"

/* Starts zeroed. */
struct push_plan {
    struct marked_keys own;     /* the caller lists them */
    struct marked_keys settled; /* the marked ones that the remote has already */
    struct buffer offers; /* sorted by digest, which is a shuffled order and the same for all datasets */
    uint64_t bytes;
    uint64_t differing; /* values that were put here, and lose to others that the remote has */
    struct slice first_differing;
};

MUST_CHECK status_t push_plan_init(struct push_plan *plan, struct tracker *tracker, pc_dataset *local,
                                   struct push *push);
void push_plan_fini(struct push_plan *plan);
