/* The queue of batches, and the threads that work through it.
 *
 * 1. Jobs are taken and delivered in the order of the queue.
 * 2. Only its first `threads` + SLACK jobs are ever started, which bounds the memory.
 * 3. A job that some thread is using stays in the queue. */
#include <pthread.h>
#include <stdlib.h>

#include "batch_load.h"
#include "clock.h"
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
    struct batch_load load;
    bool is_started, is_advised;
    unsigned users;
    struct failure failure;
};

struct pc_reader {
    struct batch_plan plan;
    const pc_key_list *keys;
    pid_t process;
    struct buffer scratch; /* of the caller's thread */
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
    for (size_t i = 0; i < reader->plan.field_count; i++)
        pc_column_free(job->load.columns[i]);
    free(job);
}

/* Needs the lock, and lets go of it meanwhile. Advice comes before loading, so that the disk never idles. */
static bool do_some_work(pc_reader *reader, struct buffer *scratch) {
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
    *(advises ? &job->is_advised : &job->is_started) = true;
    reader->cold_left -= advises;
    job->users++;
    pthread_mutex_unlock(&reader->lock);
    status_t status = ST_OK;
    if (advises)
        batch_advise(&reader->plan, job->load.queries, job->load.count);
    else if ((status = batch_load(&reader->plan, &job->load, scratch)) != ST_OK)
        failure_save(&job->failure, status);
    pthread_mutex_lock(&reader->lock);
    if (!advises && job->load.was_cold)
        reader->cold_left = COLD_BATCHES;
    if (--job->users == 0 && job == TAILQ_FIRST(&reader->jobs))
        pthread_cond_signal(&reader->has_result);
    return true;
}

static void *work(void *context) {
    pc_reader *reader = context;
    struct buffer scratch = {0};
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
    buffer_fini(&scratch);
    return NULL;
}

static status_t start_threads(pc_reader *reader, size_t count) {
    int error = 0;
    while (reader->thread_count < count &&
           !(error = thread_start(&reader->threads[reader->thread_count], work, reader)))
        reader->thread_count++;
    return error ? fail(ST_NO_MEMORY, "cannot start a thread to read batches: %s", strerror(error)) : ST_OK;
}

static status_t plan_init(struct batch_plan *plan, const pc_field *fields, size_t count, size_t spare) {
    if (!(plan->fields = calloc(count, sizeof *fields + sizeof(void *))))
        return fail_memory();
    memcpy(plan->fields, fields, count * sizeof *fields);
    plan->pools = (struct column_pool **)(plan->fields + count);
    for (; plan->field_count < count; plan->field_count++)
        if (!(plan->pools[plan->field_count] = column_pool_new(spare)))
            return fail_memory();
    return ST_OK;
}

pc_status pc_reader_new(const pc_field *fields, size_t field_count, const pc_key_list *keys, size_t threads,
                        pc_reader **reader) {
    *reader = NULL;
    if (field_count == 0 || threads > MAX_THREADS)
        return fail(ST_BAD_ARGUMENT, "a reader needs a field, and has at most %d threads", MAX_THREADS);
    pc_reader *made = calloc(1, sizeof *made + threads * sizeof(pthread_t));
    if (!made)
        return fail_memory();
    made->keys = keys;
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
    status_t status = plan_init(&made->plan, fields, field_count, made->ahead + SLACK);
    if (status == ST_OK)
        status = start_threads(made, threads);
    if (status == ST_OK)
        *reader = made;
    else
        pc_reader_free(made);
    return status;
}

static status_t check_process(const pc_reader *reader) {
    return reader->process == process_id()
               ? ST_OK
               : fail(ST_BAD_ARGUMENT, "a reader's threads do not survive a fork; make another");
}

pc_status pc_reader_submit(pc_reader *reader, const int64_t *indices, size_t count, const pc_room *rooms) {
    TRY(check_process(reader));
    if (count == 0)
        return fail(ST_BAD_ARGUMENT, "a batch needs at least one key");
    for (size_t i = 0; i < count; i++)
        if ((uint64_t)indices[i] >= pc_key_list_count(reader->keys))
            return fail(ST_BAD_ARGUMENT, "there is no key %jd among %zu", (intmax_t)indices[i],
                        pc_key_list_count(reader->keys));
    size_t fields = reader->plan.field_count;
    struct job *job =
        calloc(1, sizeof *job + count * sizeof(pc_query) + fields * (sizeof(pc_room) + sizeof(void *)));
    if (!job)
        return fail_memory();
    pc_query *queries = (pc_query *)(job + 1);
    pc_room *own_rooms = (pc_room *)(queries + count);
    for (size_t i = 0; i < count; i++)
        queries[i].key = pc_key_list_at(reader->keys, (size_t)indices[i]);
    if (rooms)
        memcpy(own_rooms, rooms, fields * sizeof *rooms);
    job->load = (struct batch_load){.queries = queries,
                                    .count = count,
                                    .rooms = own_rooms,
                                    .columns = (pc_column **)(own_rooms + fields)};
    pthread_mutex_lock(&reader->lock);
    TAILQ_INSERT_TAIL(&reader->jobs, job, link);
    pthread_mutex_unlock(&reader->lock);
    pthread_cond_signal(&reader->has_work);
    return ST_OK;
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
    job->load.may_fall_back = true;
    status = job->failure.code != ST_OK ? failure_restore(&job->failure)
                                        : batch_load(&reader->plan, &job->load, &reader->scratch);
    if (status == ST_OK) {
        memcpy((void *)columns, (const void *)job->load.columns, size);
        memset((void *)job->load.columns, 0, size);
    }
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
    for (size_t i = 0; i < reader->plan.field_count; i++)
        column_pool_free(reader->plan.pools[i]);
    pthread_cond_destroy(&reader->has_work);
    pthread_cond_destroy(&reader->has_result);
    pthread_mutex_destroy(&reader->lock);
    buffer_fini(&reader->scratch);
    pass_on(reader, &reader->warnings);
    free(reader->plan.fields);
    free(reader);
}
