/* Runs a producer's workers over a stream of tasks. One that crashes or hangs costs the task that it was on,
 * and is started again for the others. Workers that call Python code stay for the next run. */
#pragma once

#include "producer.h"

struct task {
    size_t number;
    bool has_next; /* in the same batch */
};

struct task_result {
    size_t task;
    const json_t *reply;   /* NULL after a crash */
    const pc_value *value; /* NULL if the task failed, or the producer stores it */
    struct slice inputs;   /* what the worker has traced */
    const char *error;
    bool crashed;
    double seconds;
};

struct feed {
    size_t task_count;
    /* False when there are no more, which may be early, but not within a batch. */
    bool (*next)(void *context, struct task *task);
    /* Appends the request line for these tasks, perhaps more than once. */
    status_t (*request)(void *context, const struct task *tasks, size_t count, struct buffer *out);
    status_t (*result)(void *context, const struct task_result *result);
    /* Called at least ten times a second. */
    status_t (*tick)(void *context);
    void *context;
};

/* Gives ST_INTERRUPTED once the reporter asks for that. */
MUST_CHECK status_t pool_run(struct producer *producer, const struct feed *feed);
