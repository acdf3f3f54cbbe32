#include "pool.h"

#include <poll.h>
#include <stdlib.h>

#include "clock.h"
#include "json_fields.h"

enum {
    /* A worker holds this much work, so that it is busy while results are committed, yet all end together. */
    QUEUED_MS = 30,
    MAX_QUEUED = 256,
    /* A command is started once for each chunk, and its results come at the chunk's end. */
    FIRST_CHUNK = 32,
    MAX_CHUNK = 8192,
    CHUNK_MS = 30000,
    POLL_MS = 100,
    MAX_ROUND_MS = 2 * POLL_MS,
};

struct lane {
    struct worker worker;
    bool introduced;
    struct buffer tasks; /* size_t, in the order sent */
    size_t answered;
    size_t window;
    uint64_t heard_ns;
    uint64_t silent_ms; /* since then, as far as this process was there to listen */
    uint64_t chunk_started_ms;
};

struct pool {
    struct producer *producer;
    const struct feed *feed;
    struct lane *lanes;
    size_t lane_count;
    size_t unsent;
    struct buffer ids;
};

static size_t owed(const struct lane *lane) {
    return lane->tasks.size / sizeof(size_t) - lane->answered;
}

static size_t owed_task(const struct lane *lane, size_t ahead) {
    return ((const size_t *)lane->tasks.data)[lane->answered + ahead];
}

static void start_waiting(struct lane *lane) {
    lane->heard_ns = clock_ns(CLOCK_MONOTONIC);
    lane->silent_ms = 0;
}

static bool in_chunks(const struct pool *pool) {
    return pool->producer->type->works_in_chunks;
}

static status_t send_tasks(struct pool *pool, struct lane *lane, size_t first) {
    for (size_t i = first; i < owed(lane); i++)
        TRY(pool->feed->request(pool->feed->context, owed_task(lane, i), &lane->worker.outgoing));
    if (in_chunks(pool))
        buffer_append_text(&lane->worker.outgoing, "\n");
    return buffer_status(&lane->worker.outgoing);
}

static status_t top_up(struct pool *pool, struct lane *lane) {
    size_t had = owed(lane);
    if (!lane->introduced || pool->unsent == 0 || had > (in_chunks(pool) ? 0 : lane->window / 2))
        return ST_OK;
    if (in_chunks(pool) && lane->chunk_started_ms && clock_ms() - lane->chunk_started_ms < CHUNK_MS)
        lane->window = smaller(2 * lane->window, MAX_CHUNK);
    lane->chunk_started_ms = clock_ms();
    if (had == 0)
        start_waiting(lane);
    buffer_consume(&lane->tasks, lane->answered * sizeof(size_t));
    lane->answered = 0;
    size_t share = (pool->unsent + pool->lane_count - 1) / pool->lane_count;
    for (size_t task, more = smaller(lane->window - had, share);
         more && pool->feed->next(pool->feed->context, &task); more--, pool->unsent--)
        buffer_append(&lane->tasks, &task, sizeof task);
    TRY(buffer_status(&lane->tasks));
    return send_tasks(pool, lane, had);
}

static status_t deliver(struct pool *pool, struct lane *lane, struct task_result result) {
    result.task = owed_task(lane, 0);
    result.seconds = (double)(clock_ns(CLOCK_MONOTONIC) - lane->heard_ns) / 1e9;
    start_waiting(lane);
    lane->answered++;
    if (!in_chunks(pool))
        lane->window = result.seconds * 1000 > QUEUED_MS ? 1 : smaller(lane->window + 1, MAX_QUEUED);
    return pool->feed->result(pool->feed->context, &result);
}

static status_t deliver_ids(struct pool *pool, struct lane *lane, const json_t *reply) {
    const json_t *ids = json_object_get(reply, "ids");
    uint64_t count = json_array_size(ids);
    pc_dtype dtype =
        strcmp(field_text(pool->producer->hello, "dtype"), "int32") == 0 ? PC_DTYPE_INT32 : PC_DTYPE_INT64;
    pool->ids.size = 0;
    for (size_t i = 0; i < count; i++)
        buffer_append(&pool->ids, &(int64_t){json_integer_value(json_array_get(ids, i))},
                      pc_dtype_size(dtype));
    TRY(buffer_status(&pool->ids));
    pc_value value = {
        .kind = PC_ARRAY,
        .as.array = {.dtype = (uint8_t)dtype, .ndim = 1, .shape = &count, .data = pool->ids.data}};
    return deliver(pool, lane, (struct task_result){.reply = reply, .value = &value});
}

static status_t take_reply(struct pool *pool, struct lane *lane, const json_t *reply, struct slice packed) {
    if (!lane->introduced) {
        lane->introduced = true;
        start_waiting(lane);
        TRY(producer_check_hello(pool->producer, reply));
        return owed(lane) ? send_tasks(pool, lane, 0) : ST_OK;
    }
    if (field_number(reply, "ahead") >= owed(lane))
        return fail(ST_PROTOCOL, "the producer answered a row that it was not given");
    if (json_object_get(reply, "fatal")) {
        lane->answered += field_number(reply, "ahead");
        if (json_object_get(reply, "ahead"))
            TRY(deliver(pool, lane, (struct task_result){.error = field_text(reply, "fatal")}));
        return fail(ST_IO, "%s", field_text(reply, "fatal"));
    }
    if (json_object_get(reply, "error"))
        return deliver(pool, lane,
                       (struct task_result){.reply = reply,
                                            .error = field_text(reply, "error"),
                                            .crashed = json_is_true(json_object_get(reply, "crashed"))});
    if (!packed.size)
        return deliver_ids(pool, lane, reply);
    pc_record *record;
    TRY(pc_value_unpack((pc_bytes){packed.data, packed.size}, &record));
    status_t status =
        deliver(pool, lane, (struct task_result){.reply = reply, .value = pc_record_value(record)});
    pc_record_free(record);
    return status;
}

static status_t start_lane(struct pool *pool, struct lane *lane) {
    lane->introduced = false;
    start_waiting(lane);
    return worker_start(&lane->worker, pool->producer->argv);
}

static status_t replace_worker(struct pool *pool, struct lane *lane, bool hung) {
    const char *ending = worker_stop(&lane->worker, hung);
    /* Ctrl-C reaches the workers too, and is not their rows' fault. */
    if (reporter_is_interrupted(pool->feed->reporter))
        return ST_OK;
    struct formatted cause = hung ? text_format("the producer gave no answer within %g s (--row-timeout)",
                                                (double)pool->producer->row_timeout_ms / 1000)
                                  : text_format("the producer %s", ending);
    if (!lane->introduced || in_chunks(pool))
        return fail(ST_IO, "%s%s", cause.text, lane->introduced ? "" : " as it started");
    if (owed(lane))
        TRY(deliver(pool, lane, (struct task_result){.error = cause.text, .crashed = true}));
    lane->introduced = false;
    return owed(lane) || pool->unsent ? start_lane(pool, lane) : ST_OK;
}

static status_t serve_lane(struct pool *pool, struct lane *lane) {
    if (!lane->worker.pid)
        return ST_OK;
    bool connected = worker_transfer(&lane->worker);
    json_t *reply;
    struct slice packed;
    status_t status;
    while ((status = worker_reply(&lane->worker, &reply, &packed)) == ST_OK) {
        status = take_reply(pool, lane, reply, packed);
        json_decref(reply);
        TRY(status);
    }
    TRY(status == ST_MISS ? ST_OK : status);
    /* A command's own worker times it. A reply that is on its way is no silence. */
    bool hung = lane->introduced ? owed(lane) && !in_chunks(pool) && !lane->worker.moved &&
                                       lane->silent_ms > pool->producer->row_timeout_ms
                                 : lane->silent_ms > producer_start_ms(pool->producer);
    return !connected || hung ? replace_worker(pool, lane, connected) : top_up(pool, lane);
}

static status_t serve(struct pool *pool, struct pollfd *ends) {
    for (uint64_t looked_ms = clock_ms();;) {
        /* A longer round was spent suspended, as by Ctrl-Z, or on a commit. Neither is a worker's fault. */
        uint64_t now_ms = clock_ms();
        uint64_t round_ms = smaller(now_ms - looked_ms, MAX_ROUND_MS);
        looked_ms = now_ms;
        /* One more round takes the replies that have arrived. */
        bool is_last = reporter_is_interrupted(pool->feed->reporter);
        size_t outstanding = 0;
        for (size_t i = 0; i < pool->lane_count; i++) {
            struct lane *lane = &pool->lanes[i];
            lane->silent_ms += round_ms;
            TRY(serve_lane(pool, lane));
            outstanding += owed(lane);
            ends[i] = (struct pollfd){.fd = lane->worker.pid ? lane->worker.fd : -1,
                                      .events = lane->worker.outgoing.size ? POLLIN | POLLOUT : POLLIN};
        }
        if (is_last)
            return fail(ST_INTERRUPTED, "interrupted");
        if (outstanding + pool->unsent == 0)
            return ST_OK;
        TRY(pool->feed->tick(pool->feed->context));
        poll(ends, pool->lane_count, reporter_is_interrupted(pool->feed->reporter) ? 0 : POLL_MS);
    }
}

status_t pool_run(struct producer *producer, const struct feed *feed) {
    struct pool pool = {.producer = producer,
                        .feed = feed,
                        .lane_count = larger(smaller(producer->jobs, feed->task_count), 1),
                        .unsent = feed->task_count};
    pool.lanes = calloc(pool.lane_count, sizeof *pool.lanes);
    struct pollfd *ends = calloc(pool.lane_count, sizeof *ends);
    status_t status = pool.lanes && ends ? ST_OK : fail_memory();
    for (size_t i = 0; i < pool.lane_count && status == ST_OK; i++) {
        struct lane *lane = &pool.lanes[i];
        *lane = (struct lane){
            .worker = producer->first, .introduced = true, .window = in_chunks(&pool) ? FIRST_CHUNK : 1};
        producer->first = (struct worker){0};
        status = lane->worker.pid ? ST_OK : start_lane(&pool, lane);
    }
    if (status == ST_OK)
        status = serve(&pool, ends);
    /* All are told first, so that they wind down side by side. */
    for (size_t i = 0; pool.lanes && i < pool.lane_count; i++)
        worker_dismiss(&pool.lanes[i].worker);
    for (size_t i = 0; pool.lanes && i < pool.lane_count; i++) {
        worker_stop(&pool.lanes[i].worker, status != ST_OK || !pool.lanes[i].introduced);
        buffer_fini(&pool.lanes[i].tasks);
    }
    buffer_fini(&pool.ids);
    free(pool.lanes);
    free(ends);
    return status;
}
