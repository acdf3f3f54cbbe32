/* LMDB trusts its pages, so a damaged or shortened file makes it fault. This turns such a fault into a
 * status. */
#pragma once

#include "status.h"

/* Installs the signal handlers, once. */
void guard_init(void);

/* ST_CORRUPT if `work` faults. It is then cut off where it was, so it may hold nothing that only it could
 * release. */
MUST_CHECK status_t guard_run(status_t (*work)(void *context), void *context);

/* Cuts off the guarded work of this thread. */
void guard_trip(void);

/* Names the file to create if the daemon dies of a fault outside any guard. A write through a damaged page
 * can spoil the heap, and the next start has to know which environment not to write to again. */
void guard_leave_on_crash(const char *path);
