/* Stores a batch's records on other threads, while the caller makes the next ones. The daemon then takes some
 * in while it syncs others. Those on their way at one time have no key in common, so their order is of no
 * matter. */
#include <stdlib.h>

#include "outgoing.h"
#include "parallel.h"
#include "record.h"

enum { AT_ONCE = 3 };

struct sending {
    pc_batch batch;
    struct buffer keys; /* their digests, sorted */
    pthread_t thread;
    bool is_running;
    _Atomic bool stops;
    struct buffer warnings;
    struct failure result;
};

struct sendings {
    struct sending each[AT_ONCE];
    size_t next;
    struct buffer keys;
};

static void *run(void *context) {
    struct sending *sending = context;
    patience_bind_thread(&sending->stops);
    cache_divert_log(&sending->warnings);
    bool is_large = sending->batch.count > MAX_BATCH;
    failure_save(&sending->result, batch_store(&sending->batch));
    if (is_large && sending->result.code == ST_OK)
        buffer_fini(&sending->batch.records);
    return NULL;
}

static void stop_all(struct sendings *sendings) {
    for (size_t i = 0; i < AT_ONCE; i++)
        sendings->each[i].stops = true;
}

static void join(const pc_batch *batch, struct sending *sending) {
    while (!thread_joins_soon(sending->thread))
        if (!sending->stops && patience_check(&batch->dataset->cache->patience) != ST_OK)
            stop_all(batch->sendings);
    sending->is_running = false;
}

static void exchange_records(pc_batch *batch, pc_batch *other) {
    pc_batch own = *batch;
    *batch = (pc_batch){own.dataset, other->records, other->count, other->seconds, own.sendings};
    *other = (pc_batch){own.dataset, own.records, own.count, own.seconds, NULL};
}

/* What it could not store goes back to the start of the batch. */
static status_t await_one(pc_batch *batch, struct sending *sending) {
    if (!sending->is_running)
        return ST_OK;
    join(batch, sending);
    cache_log_diverted(batch->dataset->cache, &sending->warnings);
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

/* What those on their way could not store goes back into the batch. */
pc_status pc_batch_commit(pc_batch *batch) {
    struct failure first = {0};
    for (size_t i = 0; batch->sendings && i < AT_ONCE; i++) {
        status_t status = await_one(batch, &batch->sendings->each[(batch->sendings->next + i) % AT_ONCE]);
        if (first.code == ST_OK)
            failure_save(&first, status);
    }
    TRY(failure_restore(&first));
    return batch_store(batch);
}

static int compare_digests(const void *first, const void *second) {
    return memcmp(first, second, sizeof(uint64_t));
}

static status_t list_keys(const pc_batch *batch, struct buffer *keys) {
    keys->size = 0;
    struct slice rest = buffer_slice(&batch->records);
    for (struct record record; record_locate(rest, &record); rest = slice_after(rest, record_size(&record)))
        buffer_append(keys, &(uint64_t){checksum_64(record.key, 0)}, sizeof(uint64_t));
    if (keys->size)
        qsort(keys->data, keys->size / sizeof(uint64_t), sizeof(uint64_t), compare_digests);
    return buffer_status(keys);
}

static bool overlap(struct slice a, struct slice b) {
    while (a.size && b.size) {
        int order = compare_digests(a.data, b.data);
        if (order == 0)
            return true;
        struct slice *behind = order < 0 ? &a : &b;
        *behind = slice_after(*behind, sizeof(uint64_t));
    }
    return false;
}

status_t batch_send(pc_batch *batch) {
    struct sendings *sendings =
        batch->sendings ? batch->sendings : (batch->sendings = calloc(1, sizeof *sendings));
    if (!sendings || !batch->count)
        return pc_batch_commit(batch);
    TRY(list_keys(batch, &sendings->keys));
    struct sending *own = &sendings->each[sendings->next];
    for (struct sending *each = sendings->each; each < sendings->each + AT_ONCE; each++)
        if (each == own || overlap(buffer_slice(&each->keys), buffer_slice(&sendings->keys)))
            TRY(await_one(batch, each));
    struct buffer spare = own->keys;
    own->keys = sendings->keys;
    sendings->keys = spare;
    sendings->next = (sendings->next + 1) % AT_ONCE;
    exchange_records(batch, &own->batch);
    own->stops = false;
    if ((own->is_running = thread_start(&own->thread, run, own) == 0))
        return ST_OK;
    exchange_records(batch, &own->batch);
    return pc_batch_commit(batch);
}

static void sendings_free(struct sendings *sendings) {
    stop_all(sendings);
    for (struct sending *each = sendings->each; each < sendings->each + AT_ONCE; each++) {
        if (each->is_running)
            pthread_join(each->thread, NULL);
        buffer_fini(&each->batch.records);
        buffer_fini(&each->keys);
        buffer_fini(&each->warnings);
    }
    buffer_fini(&sendings->keys);
    free(sendings);
}

void pc_batch_free(pc_batch *batch) {
    if (!batch)
        return;
    if (batch->sendings)
        sendings_free(batch->sendings);
    buffer_fini(&batch->records);
    free(batch);
}
