/* Stores a batch's records on another thread, while the caller makes the next ones. */
#include <stdlib.h>

#include "batch.h"
#include "following.h"
#include "parallel.h"

enum { LOOK_NS = 50000000, SECOND_NS = 1000000000 };

struct sending {
    pc_batch batch;
    pthread_t thread;
    bool is_running;
    _Atomic bool stops;
    struct buffer warnings;
    struct failure result;
};

static void *run(void *context) {
    struct sending *sending = context;
    patience_bind_thread(&sending->stops);
    cache_divert_log(&sending->warnings);
    failure_save(&sending->result, batch_store(&sending->batch));
    return NULL;
}

static void join(struct sending *sending, const pc_cache *cache) {
    for (struct timespec until; sending->is_running;) {
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += (until.tv_nsec + LOOK_NS) / SECOND_NS;
        until.tv_nsec = (until.tv_nsec + LOOK_NS) % SECOND_NS;
        sending->is_running = pthread_timedjoin_np(sending->thread, NULL, &until) != 0;
        if (sending->is_running && !sending->stops && patience_check(&cache->patience) != ST_OK)
            sending->stops = true;
    }
}

static void exchange_records(pc_batch *batch, pc_batch *other) {
    pc_batch own = *batch;
    *batch = (pc_batch){own.dataset, other->records, other->count, other->seconds, own.sending};
    *other = (pc_batch){own.dataset, own.records, own.count, own.seconds, NULL};
}

status_t sending_await(pc_batch *batch) {
    struct sending *sending = batch->sending;
    if (!sending || !sending->is_running)
        return ST_OK;
    join(sending, batch->dataset->cache);
    for (size_t at = 0; at < sending->warnings.size; at += strlen((char *)sending->warnings.data + at) + 1)
        cache_log(batch->dataset->cache, "%s", (char *)sending->warnings.data + at);
    sending->warnings.size = 0;
    if (sending->result.code == ST_OK)
        return sending->stops ? fail(ST_INTERRUPTED, "interrupted") : ST_OK;
    pc_batch *left = &sending->batch;
    buffer_append(&left->records, batch->records.data, batch->records.size);
    if (!left->records.failed) {
        left->count += batch->count;
        left->seconds += batch->seconds;
        exchange_records(batch, left);
    }
    buffer_fini(&left->records);
    *left = (pc_batch){0};
    return failure_restore(&sending->result);
}

status_t batch_send(pc_batch *batch) {
    TRY(sending_await(batch));
    struct sending *sending = batch->sending ? batch->sending : (batch->sending = calloc(1, sizeof *sending));
    if (!sending || !batch->count)
        return batch_store(batch);
    exchange_records(batch, &sending->batch);
    sending->stops = false;
    if ((sending->is_running = thread_start(&sending->thread, run, sending) == 0))
        return ST_OK;
    exchange_records(batch, &sending->batch);
    return batch_store(batch);
}

void sending_free(struct sending *sending) {
    if (!sending)
        return;
    sending->stops = true;
    if (sending->is_running)
        pthread_join(sending->thread, NULL);
    buffer_fini(&sending->batch.records);
    buffer_fini(&sending->warnings);
    free(sending);
}
