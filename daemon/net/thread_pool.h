/* Threads that run the core's jobs, and bring their results back to the loop. */
#pragma once

#include <uv.h>

#include "runtime.h"

enum { POOL_MAX_THREADS = 8 };

struct job_queue {
    struct job *first, *last;
};

struct thread_pool {
    uv_async_t finished_signal;
    uv_mutex_t mutex;
    uv_cond_t work_waiting;
    struct job_queue waiting, finished;
    bool closing;
    uv_thread_t threads[POOL_MAX_THREADS];
    size_t thread_count;
    size_t outstanding; /* the loop runs on while there are any */
};

/* Call thread_pool_fini() even if this fails. */
MUST_CHECK status_t thread_pool_init(struct thread_pool *pool, uv_loop_t *loop, size_t thread_count);
void thread_pool_submit(struct thread_pool *pool, struct job *job);
/* For when no job is outstanding. The loop has to run once more, to close the handle. */
void thread_pool_fini(struct thread_pool *pool);
