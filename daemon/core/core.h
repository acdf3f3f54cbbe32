/* The daemon without its sockets and threads: it turns requests into replies.
 *
 * Everything in this layer runs on one thread, the loop, and never waits for the disk. The exception is
 * a job's `run`, which touches only what its job owns or what cannot change. */
#pragma once

#include "runtime.h"

/* Loads the catalog, and may wait for the disk. */
MUST_CHECK status_t core_new(const struct core_options *options, struct runtime *runtime, struct core **core);
void core_tick(struct core *core);
/* How long the write in progress has taken; 0 if there is none. */
uint64_t core_write_ms(const struct core *core);
/* The sessions are about to be ended by the daemon, not by their clients. Background work ceases. */
void core_begin_stop(struct core *core);
/* Queues the last writes. The core may be freed once no job is outstanding and no session is left. */
void core_stop(struct core *core);
void core_free(struct core *core);
