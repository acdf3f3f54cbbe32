/* Does many requests at once, on threads that last for the call. */
#pragma once

#include <pthread.h>

#include "patience.h"

/* Small requests mostly wait, and whole shards mostly copy. */
enum { PARALLEL_REQUESTS = 16, PARALLEL_SHARDS = 6 };

struct parallel {
    size_t count, width;
    status_t (*work)(void *context, size_t index);
    void (*tick)(void *context); /* may be NULL; runs on the caller's thread */
    void *context;
};

/* Stops at the first failure, and gives that. */
MUST_CHECK status_t parallel_run(struct parallel job, const struct patience *patience);

/* As pthread_create(), but signals stay with the caller's threads. */
int thread_start(pthread_t *thread, void *(*run)(void *context), void *context);

/* Joins the thread if it ends within 50 ms, which is how often a wait looks for an interruption. */
bool thread_joins_soon(pthread_t thread);
