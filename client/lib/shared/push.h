/* Publishes the daemon's records. */
#pragma once

#include "tracker.h"

/* As sharing_push(), of the records that `local` reads. Once they have replaced the remote's version,
 * `swap` makes them the daemon's on that base. */
typedef status_t push_swap(void *context, struct base base);
MUST_CHECK status_t push_from(struct tracker *tracker, pc_dataset *local, struct push *push, push_swap *swap,
                              void *context);
