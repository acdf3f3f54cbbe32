/* The queue of batches, and the threads that work through it.
 *
 * 1. Jobs are taken and delivered in the order of the queue.
 * 2. Only its first `threads` + SLACK jobs are ever started, which bounds the memory.
 * 3. A job that some thread is using stays in the queue. */
#include <pthread.h>
#include <stdlib.h>

#include "batch_load.h"
#include "dataset.h"
#include "parallel.h"

enum {
    SLACK = 2,
    MAX_THREADS = 256,
    COLD_BATCHES =
        64, /* for so long after a wait for the disk, the kernel is told of batches as they are queued */
    WAIT_SLICE_NS = 100000000,
};

struct job {
    TAILQ_ENTRY(job) link;
    struct batch *batch;
    bool is_started, is_advised;
    unsigned users;
    struct failure failure;
};

struct pc_reader {
    struct batch_plan plan;
    const pc_key_list *keys; /* for pc_reader_submit() */
    pid_t process;
    struct batch_scratch scratch; /* of the caller's thread */
    _Atomic bool stopping;

    pthread_mutex_t lock;
    pthread_cond_t has_work, has_result;
    TAILQ_HEAD(, job) jobs;
    struct buffer warnings; /* of the threads, for the caller's to pass on */
    size_t cold_left;
    size_t ahead, thread_count;
    pthread_t threads[];
};

static void job_free(const pc_reader *reader, struct job *job) {
    batch_free(&reader->plan, job->batch);
    free(job);
}

/* Needs the lock, and lets go of it meanwhile. Advice comes before loading, so that the disk never idles. */
static bool do_some_work(pc_reader *reader, struct batch_scratch *scratch) {
    struct job *job = TAILQ_FIRST(&reader->jobs);
    while (job && reader->cold_left && (job->is_started || job->is_advised))
        job = TAILQ_NEXT(job, link);
    bool advises = job && reader->cold_left;
    if (!advises) {
        job = TAILQ_FIRST(&reader->jobs);
        for (size_t place = 1; job && job->is_started; place++)
            job = place < reader->ahead ? TAILQ_NEXT(job, link) : NULL;
    }
    if (!job)
        return false;
    job->is_advised |= advises;
    job->is_started |= !advises;
    reader->cold_left -= advises;
    job->users++;
    pthread_mutex_unlock(&reader->lock);
    status_t status = ST_OK;
    struct batch_load load = {.scratch = scratch};
    if (advises)
        batch_advise(&reader->plan, job->batch);
    else if ((status = batch_load(&reader->plan, job->batch, &load)) != ST_OK)
        failure_save(&job->failure, status);
    pthread_mutex_lock(&reader->lock);
    if (load.was_cold)
        reader->cold_left = COLD_BATCHES;
    if (--job->users == 0 && job == TAILQ_FIRST(&reader->jobs))
        pthread_cond_signal(&reader->has_result);
    return true;
}

static void *work(void *context) {
    pc_reader *reader = context;
    struct batch_scratch scratch = {0};
    struct buffer warnings = {0};
    patience_bind_thread(&reader->stopping);
    cache_divert_log(&warnings);
    pthread_mutex_lock(&reader->lock);
    while (!reader->stopping) {
        if (!do_some_work(reader, &scratch))
            pthread_cond_wait(&reader->has_work, &reader->lock);
        if (warnings.size)
            buffer_append(&reader->warnings, warnings.data, warnings.size);
        buffer_fini(&warnings);
    }
    cache_divert_log(NULL);
    pthread_mutex_unlock(&reader->lock);
    batch_scratch_fini(&scratch);
    return NULL;
}

static status_t start_threads(pc_reader *reader, size_t count) {
    int error = 0;
    while (reader->thread_count < count &&
           !(error = thread_start(&reader->threads[reader->thread_count], work, reader)))
        reader->thread_count++;
    return error ? fail(ST_NO_MEMORY, "cannot start a thread to read batches: %s", strerror(error)) : ST_OK;
}

pc_status pc_reader_open(const pc_field *fields, size_t field_count, const pc_reader_options *options,
                         pc_reader **reader) {
    *reader = NULL;
    pc_reader_options ours;
    TRY(options_copy(&ours, sizeof ours, options));
    size_t threads = ours.threads;
    if (field_count == 0 || threads > MAX_THREADS)
        return fail(ST_BAD_ARGUMENT, "a reader needs a field, and has at most %d threads", MAX_THREADS);
    pc_reader *made = calloc(1, sizeof *made + threads * sizeof(pthread_t));
    if (!made)
        return fail_memory();
    made->process = process_id();
    made->ahead = threads + SLACK;
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->has_work, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&made->has_result, &attributes);
    pthread_condattr_destroy(&attributes);
    TAILQ_INIT(&made->jobs);
    status_t status = batch_plan_init(&made->plan, fields, field_count, &ours, made->ahead + SLACK);
    if (status == ST_OK)
        status = start_threads(made, threads);
    if (status == ST_OK)
        *reader = made;
    else
        pc_reader_free(made);
    return status;
}

pc_status pc_reader_new(const pc_field *fields, size_t field_count, const pc_key_list *keys, size_t threads,
                        pc_reader **reader) {
    TRY(pc_reader_open(fields, field_count,
                       &(pc_reader_options){sizeof(pc_reader_options), .threads = threads}, reader));
    (*reader)->keys = keys;
    return ST_OK;
}

static status_t check_process(const pc_reader *reader) {
    return reader->process == process_id()
               ? ST_OK
               : fail(ST_BAD_ARGUMENT, "a reader's threads do not survive a fork; make another");
}

pc_status pc_reader_queue(pc_reader *reader, const pc_request *request) {
    TRY(check_process(reader));
    pc_request ours;
    TRY(options_copy(&ours, sizeof ours, request));
    struct batch *batch;
    TRY(batch_new(&reader->plan, &ours, &batch));
    struct job *job = calloc(1, sizeof *job);
    if (!job) {
        batch_free(&reader->plan, batch);
        return fail_memory();
    }
    job->batch = batch;
    pthread_mutex_lock(&reader->lock);
    TAILQ_INSERT_TAIL(&reader->jobs, job, link);
    pthread_mutex_unlock(&reader->lock);
    pthread_cond_signal(&reader->has_work);
    return ST_OK;
}

pc_status pc_reader_submit(pc_reader *reader, const int64_t *indices, size_t count, const pc_room *rooms) {
    size_t known = reader->keys ? pc_key_list_count(reader->keys) : 0;
    for (size_t i = 0; i < count; i++)
        if ((uint64_t)indices[i] >= known)
            return fail(ST_BAD_ARGUMENT, "there is no key %jd among %zu", (intmax_t)indices[i], known);
    SCOPED_MEMORY pc_bytes *keys = scoped_calloc(count + 1, sizeof *keys);
    if (!keys)
        return fail_memory();
    for (size_t i = 0; i < count; i++)
        keys[i] = pc_key_list_at(reader->keys, (size_t)indices[i]);
    return pc_reader_queue(reader, &(pc_request){sizeof(pc_request), count, keys, .rooms = rooms});
}

/* Needs the lock. */
static status_t await_job(pc_reader *reader, const struct job *job) {
    while (!job->is_started || job->users) {
        if (reader->thread_count == 0) {
            do_some_work(reader, &reader->scratch);
            continue;
        }
        uint64_t until = clock_ns(CLOCK_MONOTONIC) + WAIT_SLICE_NS;
        struct timespec deadline = {(time_t)(until / 1000000000), (long)(until % 1000000000)};
        if (pthread_cond_timedwait(&reader->has_result, &reader->lock, &deadline) != 0) {
            pthread_mutex_unlock(&reader->lock);
            status_t status = patience_check(&reader->plan.fields->dataset->cache->patience);
            pthread_mutex_lock(&reader->lock);
            TRY(status);
        }
    }
    return ST_OK;
}

static void pass_on(const pc_reader *reader, struct buffer *warnings) {
    /* A reader that could not be made may have no fields. */
    if (warnings->size)
        cache_log_diverted(reader->plan.fields->dataset->cache, warnings);
    buffer_fini(warnings);
}

pc_status pc_reader_next(pc_reader *reader, pc_column **columns) {
    size_t size = reader->plan.field_count * sizeof(pc_column *);
    memset((void *)columns, 0, size);
    TRY(check_process(reader));
    pthread_mutex_lock(&reader->lock);
    struct job *job = TAILQ_FIRST(&reader->jobs);
    status_t status = job ? await_job(reader, job) : fail(ST_BAD_ARGUMENT, "no batch is queued");
    if (status == ST_OK)
        TAILQ_REMOVE(&reader->jobs, job, link);
    struct buffer warnings = reader->warnings;
    reader->warnings = (struct buffer){0};
    pthread_mutex_unlock(&reader->lock);
    pass_on(reader, &warnings);
    TRY(status);
    pthread_cond_signal(&reader->has_work);
    if (job->failure.code != ST_OK)
        status = failure_restore(&job->failure);
    else if (!job->batch->columns[0])
        status = batch_load(&reader->plan, job->batch,
                            &(struct batch_load){&reader->scratch, .may_fall_back = true});
    memcpy((void *)columns, (const void *)job->batch->columns, size);
    memset((void *)job->batch->columns, 0, size);
    job_free(reader, job);
    return status;
}

void pc_reader_free(pc_reader *reader) {
    /* In a forked child the queue may be in the middle of a change, by a thread that is no more. */
    if (!reader || reader->process != process_id())
        return;
    pthread_mutex_lock(&reader->lock);
    reader->stopping = true;
    pthread_cond_broadcast(&reader->has_work);
    pthread_mutex_unlock(&reader->lock);
    for (size_t i = 0; i < reader->thread_count; i++)
        pthread_join(reader->threads[i], NULL);
    for (struct job *job = TAILQ_FIRST(&reader->jobs), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        job_free(reader, job);
    }
    pthread_cond_destroy(&reader->has_work);
    pthread_cond_destroy(&reader->has_result);
    pthread_mutex_destroy(&reader->lock);
    batch_scratch_fini(&reader->scratch);
    pass_on(reader, &reader->warnings);
    batch_plan_fini(&reader->plan);
    free(reader);
}
