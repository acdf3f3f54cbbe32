#include "worker_pool.h"

#include <poll.h>
#include <stdlib.h>

#include "clock.h"
#include "following.h"
#include "json_fields.h"

enum {
    /* A worker holds this much work, so that it is busy while results are committed, yet all end together. */
    QUEUED_MS = 30,
    MAX_QUEUED = 1024,
    /* To wake this process for each reply would cost a worker more than such a row does. */
    QUICK_MICROS = 500,
    SMALL_TRANSFER = 1 << 16,
    /* One is being loaded, one computed, and one sent back. */
    QUEUED_BATCHES = 3,
    LOADED_ROWS = 16,
    /* A command is started once for each chunk, and its results come at the chunk's end. */
    FIRST_CHUNK = 32,
    MAX_CHUNK = 8192,
    CHUNK_MS = 30000,
    POLL_MS = 100,
    MAX_ROUND_MS = 2 * POLL_MS,
};

#define FADING 0.998

struct lane {
    struct worker *worker;
    bool introduced;
    struct buffer tasks; /* in the order in which they are sent */
    size_t answered, sent;
    size_t suspects;      /* the next so many go one at a time, as one of them has ended the last worker */
    size_t batches;       /* that are owed */
    size_t window;        /* the most that may be */
    double seconds, rows; /* the latest weigh most */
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
    bool first_goes_alone; /* the first lane, until it has computed a row */
    struct buffer ids;
};

static size_t owed(const struct lane *lane) {
    return lane->tasks.size / sizeof(struct task) - lane->answered;
}

static const struct task *task_at(const struct lane *lane, size_t index) {
    return (const struct task *)lane->tasks.data + index;
}

static void start_waiting(struct lane *lane) {
    lane->heard_ns = clock_ns(CLOCK_MONOTONIC);
    lane->silent_ms = 0;
}

static bool in_chunks(const struct pool *pool) {
    return pool->producer->type->works_in_chunks;
}

static status_t send_tasks(struct pool *pool, struct lane *lane) {
    if (pool->first_goes_alone && lane != pool->lanes && lane->introduced && owed(pool->lanes)) {
        start_waiting(lane);
        return ST_OK;
    }
    size_t end = lane->answered + (lane->suspects ? 1 : owed(lane));
    if (!lane->introduced || lane->sent >= end)
        return ST_OK;
    bool goes_at_once = pool->producer->type->calls_function && !producer_works_ahead(pool->producer);
    for (size_t count; lane->sent < end; lane->sent += count) {
        for (count = 1;
             lane->sent + count < end && (goes_at_once || task_at(lane, lane->sent + count - 1)->has_next);)
            count++;
        TRY(pool->feed->request(pool->feed->context, task_at(lane, lane->sent), count,
                                &lane->worker->outgoing));
    }
    if (in_chunks(pool))
        buffer_append_text(&lane->worker->outgoing, "\n");
    return buffer_status(&lane->worker->outgoing);
}

/* Takes whole batches from the feed, up to a fair share of what is left. */
static status_t deal(struct pool *pool, struct lane *lane, size_t batches) {
    if (owed(lane) == 0)
        start_waiting(lane);
    buffer_consume(&lane->tasks, lane->answered * sizeof(struct task));
    lane->sent -= lane->answered;
    lane->answered = 0;
    size_t share = (pool->unsent + pool->lane_count - 1) / pool->lane_count;
    struct task task = {0};
    for (size_t taken = 0; task.has_next || (lane->batches < batches && taken < share);
         taken++, pool->unsent--) {
        if (!pool->feed->next(pool->feed->context, &task)) {
            pool->unsent = 0;
            break;
        }
        buffer_append(&lane->tasks, &task, sizeof task);
        lane->batches += !task.has_next;
    }
    return buffer_status(&lane->tasks);
}

static status_t top_up(struct pool *pool, struct lane *lane) {
    size_t low = in_chunks(pool)                        ? 0
                 : producer_works_ahead(pool->producer) ? lane->window - 1
                                                        : lane->window / 2;
    if (!lane->introduced || pool->unsent == 0 || lane->batches > low)
        return ST_OK;
    if (in_chunks(pool) && lane->chunk_started_ms && clock_ms() - lane->chunk_started_ms < CHUNK_MS)
        lane->window = smaller(2 * lane->window, MAX_CHUNK);
    lane->chunk_started_ms = clock_ms();
    return deal(pool, lane, lane->window);
}

static status_t deliver(struct pool *pool, struct lane *lane, struct task_result result) {
    const struct task *task = task_at(lane, lane->answered++);
    result.task = task->number;
    result.seconds = (double)(clock_ns(CLOCK_MONOTONIC) - lane->heard_ns) / 1e9;
    start_waiting(lane);
    pool->first_goes_alone &= result.error != NULL;
    lane->batches -= !task->has_next;
    lane->suspects -= lane->suspects > 0;
    lane->seconds = lane->seconds * FADING + result.seconds;
    lane->rows = lane->rows * FADING + 1;
    if (!in_chunks(pool) && !producer_works_ahead(pool->producer)) {
        double fitting = QUEUED_MS / 1e3 * lane->rows / (lane->seconds + 1e-9);
        lane->window =
            fitting < (double)lane->window ? (size_t)fitting + 1 : smaller(lane->window + 1, MAX_QUEUED);
    }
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
        return producer_check_hello(pool->producer, reply);
    }
    if (field_number(reply, "ahead") >= owed(lane))
        return fail(ST_PROTOCOL, "the producer answered a row that it was not given");
    if (json_object_get(reply, "fatal")) {
        lane->answered += field_number(reply, "ahead");
        if (json_object_get(reply, "ahead"))
            TRY(deliver(pool, lane, (struct task_result){.error = field_text(reply, "fatal")}));
        if (json_is_true(json_object_get(reply, "is_full")))
            return fail(ST_FULL, "%s", field_text(reply, "fatal"));
        return fail(json_is_true(json_object_get(reply, "is_stale")) ? ST_STALE : ST_IO, "%s",
                    field_text(reply, "fatal"));
    }
    if (json_object_get(reply, "refusal"))
        return deliver(pool, lane,
                       (struct task_result){.reply = reply, .error = field_text(reply, "refusal")});
    if (json_object_get(reply, "error"))
        return deliver(pool, lane,
                       (struct task_result){.reply = reply,
                                            .error = field_text(reply, "error"),
                                            .crashed = json_is_true(json_object_get(reply, "crashed"))});
    if (producer_stores_itself(pool->producer))
        return deliver(pool, lane, (struct task_result){.reply = reply});
    if (!packed.size)
        return deliver_ids(pool, lane, reply);
    pc_record *record;
    struct task_result result = {.reply = reply};
    status_t status = value_borrow(packed, &record, &result.inputs);
    if (status == ST_OK) {
        result.value = pc_record_value(record);
        status = deliver(pool, lane, result);
    }
    pc_record_free(record);
    return status;
}

static status_t take_replies(struct pool *pool, struct lane *lane) {
    for (;;) {
        json_auto_t *reply = NULL;
        struct slice packed;
        status_t status = producer_reply(pool->producer, lane->worker, &reply, &packed);
        if (status != ST_OK)
            return status == ST_MISS ? ST_OK : status;
        TRY(take_reply(pool, lane, reply, packed));
    }
}

static status_t start_lane(struct pool *pool, struct lane *lane) {
    lane->introduced = false;
    lane->sent = lane->answered;
    start_waiting(lane);
    return producer_start(pool->producer, (size_t)(lane - pool->lanes));
}

static status_t replace_worker(struct pool *pool, struct lane *lane, bool hung) {
    const char *ending = worker_stop(lane->worker, hung);
    /* Ctrl-C reaches the workers too, and is not their rows' fault. */
    if (reporter_is_interrupted(pool->producer->reporter))
        return ST_OK;
    struct formatted cause = hung ? text_format("the producer gave no answer within %g s (--row-timeout)",
                                                (double)pool->producer->row_timeout_ms / 1000)
                                  : text_format("the producer %s", ending);
    if (!lane->introduced || in_chunks(pool))
        return fail(ST_IO, "%s%s", cause.text, lane->introduced ? "" : " as it started");
    size_t in_hand = lane->sent - lane->answered;
    if (in_hand > 1 && producer_works_ahead(pool->producer)) {
        reporter_say(pool->producer->reporter, "%s with %zu rows in hand, which are tried again one by one",
                     cause.text, in_hand);
        lane->suspects = in_hand;
    } else if (in_hand) {
        TRY(deliver(pool, lane, (struct task_result){.error = cause.text, .crashed = true}));
    }
    lane->introduced = false;
    return owed(lane) || pool->unsent ? start_lane(pool, lane) : ST_OK;
}

static status_t serve_lane(struct pool *pool, struct lane *lane) {
    if (!lane->worker->pid)
        return ST_OK;
    bool connected = worker_transfer(lane->worker);
    TRY(take_replies(pool, lane));
    /* A command's own worker times it. A reply that is on its way is no silence. */
    bool hung = lane->introduced ? owed(lane) && !in_chunks(pool) && !lane->worker->moved &&
                                       lane->silent_ms > pool->producer->row_timeout_ms
                                 : lane->silent_ms > producer_start_ms(pool->producer);
    if (!connected || hung)
        return replace_worker(pool, lane, connected);
    TRY(top_up(pool, lane));
    return send_tasks(pool, lane);
}

static bool has_small_quick_rows(const struct pool *pool) {
    for (const struct lane *lane = pool->lanes; lane < pool->lanes + pool->lane_count; lane++)
        if (lane->worker->outgoing.size || lane->worker->moved >= SMALL_TRANSFER ||
            (owed(lane) && (owed(lane) < 16 || lane->seconds * 1e6 >= QUICK_MICROS * lane->rows)))
            return false;
    return !producer_works_ahead(pool->producer) && !in_chunks(pool);
}

/* The host reads its next rows only while no worker is waiting for this process. */
static void await_workers(const struct pool *pool, struct pollfd *ends) {
    const struct build_host *host = pool->producer->host;
    bool may_gather = has_small_quick_rows(pool);
    if (host && ((!may_gather && poll(ends, pool->lane_count, 0) != 0) || host->read_ahead(host->context)))
        return;
    if (may_gather)
        clock_sleep_ms(1);
    else
        poll(ends, pool->lane_count, reporter_is_interrupted(pool->producer->reporter) ? 0 : POLL_MS);
}

static status_t serve(struct pool *pool, struct pollfd *ends) {
    for (uint64_t looked_ms = clock_ms();;) {
        /* A longer round was spent suspended, as by Ctrl-Z, or on a commit. Neither is a worker's fault. */
        uint64_t now_ms = clock_ms();
        uint64_t round_ms = smaller(now_ms - looked_ms, MAX_ROUND_MS);
        looked_ms = now_ms;
        /* One more round takes the replies that have arrived. */
        bool is_last = reporter_is_interrupted(pool->producer->reporter);
        size_t outstanding = 0;
        for (size_t i = 0; i < pool->lane_count; i++) {
            struct lane *lane = &pool->lanes[i];
            lane->silent_ms += round_ms;
            TRY(serve_lane(pool, lane));
            outstanding += owed(lane);
            ends[i] = (struct pollfd){.fd = lane->worker->pid ? lane->worker->fd : -1,
                                      .events = lane->worker->outgoing.size ? POLLIN | POLLOUT : POLLIN};
        }
        if (is_last)
            return fail(ST_INTERRUPTED, "interrupted");
        if (outstanding + pool->unsent == 0)
            return ST_OK;
        TRY(pool->feed->tick(pool->feed->context));
        await_workers(pool, ends);
    }
}

/* Each gets its first work at once, so that no worker is started for nothing. */
static status_t open_lane(struct pool *pool, struct lane *lane) {
    const struct producer *producer = pool->producer;
    *lane = (struct lane){.worker = &producer->workers[lane - pool->lanes],
                          .window = in_chunks(pool)                  ? FIRST_CHUNK
                                    : producer->batch_size           ? QUEUED_BATCHES
                                    : producer_works_ahead(producer) ? LOADED_ROWS
                                                                     : 1};
    lane->introduced = lane->worker->pid != 0;
    if (producer->type->calls_function)
        TRY(deal(pool, lane, 1));
    bool is_needed = owed(lane) || !producer->type->calls_function;
    return is_needed && !lane->introduced ? start_lane(pool, lane) : ST_OK;
}

status_t pool_run(struct producer *producer, const struct feed *feed) {
    struct pool pool = {.producer = producer,
                        .feed = feed,
                        .lane_count = larger(smaller(producer->jobs, feed->task_count), 1),
                        .unsent = feed->task_count,
                        .first_goes_alone = json_is_true(json_object_get(producer->hello, "compiles"))};
    pool.lanes = calloc(pool.lane_count, sizeof *pool.lanes);
    struct pollfd *ends = calloc(pool.lane_count, sizeof *ends);
    status_t status = pool.lanes && ends ? ST_OK : fail_memory();
    for (size_t i = 0; i < pool.lane_count && status == ST_OK; i++)
        status = open_lane(&pool, &pool.lanes[i]);
    if (status == ST_OK)
        status = serve(&pool, ends);
    bool keeps_workers = status == ST_OK && producer->type->calls_function;
    /* All are told first, so that they wind down side by side. */
    for (size_t i = 0; !keeps_workers && i < pool.lane_count; i++)
        worker_dismiss(&producer->workers[i]);
    for (size_t i = 0; pool.lanes && i < pool.lane_count; i++) {
        if (!keeps_workers || !pool.lanes[i].introduced)
            worker_stop(&producer->workers[i], status != ST_OK || !pool.lanes[i].introduced);
        buffer_fini(&pool.lanes[i].tasks);
    }
    buffer_fini(&pool.ids);
    free(pool.lanes);
    free(ends);
    return status;
}
