/* Publishes the daemon's records. */
#pragma once

#include "link.h"

/* As sharing_push(), of the records that `local` reads. `swap`, unless NULL, makes them the daemon's current
 * ones. It is called once they have replaced the remote's version. */
MUST_CHECK status_t push_from(struct link *link, pc_dataset *local, struct push *push,
                              status_t (*swap)(void *context), void *context);
