/* Finds which of the daemon's records the remote lacks. */
#pragma once

#include "link.h"
#include "publish.h"

/* Starts zeroed. */
struct push_plan {
    pc_key_list *all_keys;
    struct buffer offers; /* sorted by digest, which is a shuffled order and the same for all datasets */
    uint64_t bytes;
    uint64_t differing; /* values that were put here, and lose to others that the remote has */
    struct slice first_differing;
};

MUST_CHECK status_t push_plan_init(struct push_plan *plan, struct link *link, pc_dataset *local,
                                   struct push *push, bool compares);
void push_plan_fini(struct push_plan *plan);
