#include "parallel.h"

#include <signal.h>
#include <stdatomic.h>

#include "clock.h"

enum { TICK_NS = 50000000 };

struct run {
    struct parallel job;
    _Atomic size_t next;
    _Atomic bool stops;
    struct failure failure; /* set by whoever sets `stops` */
};

static void stop_if_failed(struct run *run, status_t status) {
    if (status != ST_OK && !atomic_exchange(&run->stops, true))
        failure_save(&run->failure, status);
}

static void *work(void *context) {
    struct run *run = context;
    patience_bind_thread(&run->stops);
    for (size_t index; !run->stops && (index = run->next++) < run->job.count;)
        stop_if_failed(run, run->job.work(run->job.context, index));
    return NULL;
}

int thread_start(pthread_t *thread, void *(*run)(void *context), void *context) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

bool thread_joins_soon(pthread_t thread) {
    uint64_t until = clock_ns(CLOCK_REALTIME) + TICK_NS;
    struct timespec deadline = {(time_t)(until / 1000000000), (long)(until % 1000000000)};
    return pthread_timedjoin_np(thread, NULL, &deadline) == 0;
}

status_t parallel_run(struct parallel job, const struct patience *patience) {
    struct run run = {.job = job};
    pthread_t threads[PARALLEL_REQUESTS];
    size_t started = 0;
    size_t wanted = job.count > 1 ? smaller(smaller(job.count, job.width), COUNT_OF(threads)) : 0;
    while (started < wanted && thread_start(&threads[started], work, &run) == 0)
        started++;
    for (size_t i = 0; !started && i < job.count; i++)
        TRY(job.work(job.context, i));
    for (size_t i = 0; i < started; i++) {
        while (!thread_joins_soon(threads[i])) {
            stop_if_failed(&run, run.stops ? ST_OK : patience_check(patience));
            if (job.tick)
                job.tick(job.context);
        }
    }
    return failure_restore(&run.failure);
}
