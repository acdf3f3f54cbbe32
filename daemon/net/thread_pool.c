#include "thread_pool.h"

#define STACK_SIZE (512 * KIB)

static void push(struct job_queue *queue, struct job *job) {
    job->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = job;
    queue->last = job;
}

static void run_jobs(void *argument) {
    struct thread_pool *pool = argument;
    uv_mutex_lock(&pool->mutex);
    while (!pool->closing) {
        struct job *job = pool->waiting.first;
        if (!job) {
            uv_cond_wait(&pool->work_waiting, &pool->mutex);
            continue;
        }
        pool->waiting.first = job->next;
        uv_mutex_unlock(&pool->mutex);
        job->run(job);
        uv_mutex_lock(&pool->mutex);
        push(&pool->finished, job);
        uv_mutex_unlock(&pool->mutex);
        uv_async_send(&pool->finished_signal);
        uv_mutex_lock(&pool->mutex);
    }
    uv_mutex_unlock(&pool->mutex);
}

static void deliver_results(uv_async_t *signal) {
    struct thread_pool *pool = signal->data;
    uv_mutex_lock(&pool->mutex);
    struct job *job = pool->finished.first;
    pool->finished.first = NULL;
    uv_mutex_unlock(&pool->mutex);
    for (struct job *next; job; job = next) {
        next = job->next;
        if (--pool->outstanding == 0)
            uv_unref((uv_handle_t *)signal);
        job->done(job);
    }
}

status_t thread_pool_init(struct thread_pool *pool, uv_loop_t *loop, size_t thread_count) {
    *pool = (struct thread_pool){0};
    int result = uv_async_init(loop, &pool->finished_signal, deliver_results);
    if (result != 0)
        return fail(ST_IO, "cannot start threads: %s", uv_strerror(result));
    pool->finished_signal.data = pool;
    uv_unref((uv_handle_t *)&pool->finished_signal);
    uv_mutex_init(&pool->mutex);
    uv_cond_init(&pool->work_waiting);
    const uv_thread_options_t options = {.flags = UV_THREAD_HAS_STACK_SIZE, .stack_size = STACK_SIZE};
    for (; pool->thread_count < thread_count; pool->thread_count++) {
        result = uv_thread_create_ex(&pool->threads[pool->thread_count], &options, run_jobs, pool);
        if (result != 0)
            return fail(ST_IO, "cannot start a thread: %s", uv_strerror(result));
    }
    return ST_OK;
}

void thread_pool_submit(struct thread_pool *pool, struct job *job) {
    if (pool->outstanding++ == 0)
        uv_ref((uv_handle_t *)&pool->finished_signal);
    uv_mutex_lock(&pool->mutex);
    push(&pool->waiting, job);
    uv_mutex_unlock(&pool->mutex);
    uv_cond_signal(&pool->work_waiting);
}

void thread_pool_fini(struct thread_pool *pool) {
    if (!pool->finished_signal.data)
        return;
    uv_mutex_lock(&pool->mutex);
    pool->closing = true;
    uv_mutex_unlock(&pool->mutex);
    uv_cond_broadcast(&pool->work_waiting);
    for (size_t i = 0; i < pool->thread_count; i++)
        uv_thread_join(&pool->threads[i]);
    uv_cond_destroy(&pool->work_waiting);
    uv_mutex_destroy(&pool->mutex);
    uv_close((uv_handle_t *)&pool->finished_signal, NULL);
}
