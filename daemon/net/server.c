#include "server.h"

#include <malloc.h>
#include <signal.h>

#include "clock.h"
#include "connection.h"
#include "log.h"
#include "pool.h"

enum { READER_THREADS = 4, TICK_MS = 1000, DRAIN_MS = 2000 };

static const int stop_signals[] = {SIGTERM, SIGINT};

struct server {
    const struct server_options *options;
    struct runtime runtime;
    uv_loop_t loop;
    uv_pipe_t listener;
    uv_timer_t timer;
    uv_signal_t signals[COUNT_OF(stop_signals)];
    struct pool pools[LANE_COUNT]; /* by lane */
    struct connections connections;
    uint64_t looked_round_ms;
    uint64_t closed_at_last_trim;
    bool stop_wanted;
};

static struct server *server_of(struct runtime *runtime) {
    return CONTAINER_OF(runtime, struct server, runtime);
}

static void submit(struct runtime *runtime, enum lane lane, struct job *job) {
    pool_submit(&server_of(runtime)->pools[lane], job);
}

static void on_tick(uv_timer_t *timer);

static void tick_within(struct runtime *runtime, uint64_t ms) {
    uv_timer_t *timer = &server_of(runtime)->timer;
    if (ms < uv_timer_get_due_in(timer))
        uv_timer_start(timer, on_tick, ms, TICK_MS);
}

static void stop(struct runtime *runtime) {
    server_of(runtime)->stop_wanted = true;
    tick_within(runtime, 0);
}

static void on_signal(uv_signal_t *signal, int number) {
    log_line(LOG_INFO, "stopping on %s", number == SIGTERM ? "SIGTERM" : "SIGINT");
    stop(&((struct server *)signal->loop->data)->runtime);
}

static void begin_stop(struct server *server) {
    server->options->on_stopping(server->options->context);
    core_begin_stop(server->connections.core);
    listener_unlink(server->options->listener);
    uv_close((uv_handle_t *)&server->listener, NULL);
    connections_drain(&server->connections);
    uv_unref((uv_handle_t *)&server->timer);
    uv_timer_start(&server->timer, on_tick, DRAIN_MS, TICK_MS);
}

static bool idle_too_long(const struct server *server) {
    uint64_t limit = server->options->idle_exit_ms;
    return limit && server->connections.count == 0 && clock_ms() - server->connections.idle_since_ms >= limit;
}

/* malloc would keep what a crowd of clients has used. */
static void give_back_memory(struct server *server) {
    enum { CROWD = 64 };
    if (server->connections.closed - server->closed_at_last_trim < CROWD)
        return;
    server->closed_at_last_trim = server->connections.closed;
    malloc_trim(0);
}

static void on_tick(uv_timer_t *timer) {
    struct server *server = timer->loop->data;
    core_tick(server->connections.core);
    if (uv_now(timer->loop) - server->looked_round_ms >= TICK_MS / 2) {
        server->looked_round_ms = uv_now(timer->loop);
        connections_end_stalled(&server->connections);
        give_back_memory(server);
        server->options->on_alive(core_write_ms(server->connections.core));
    }
    if (server->connections.draining) {
        connections_abort(&server->connections);
    } else if (server->stop_wanted) {
        begin_stop(server);
    } else if (idle_too_long(server)) {
        log_line(LOG_INFO, "stopping, as no client is left");
        begin_stop(server);
    }
}

static void on_connection(uv_stream_t *listener, int result) {
    struct server *server = listener->loop->data;
    if (result == 0)
        connections_accept(&server->connections, listener);
}

static status_t start(struct server *server) {
    TRY(pool_init(&server->pools[LANE_READ], &server->loop, READER_THREADS));
    TRY(pool_init(&server->pools[LANE_WRITE], &server->loop, 1));
    TRY(pool_init(&server->pools[LANE_COPY], &server->loop, 1));
    TRY(core_new(&server->options->core, &server->runtime, &server->connections.core));
    server->connections.max_attachment =
        server->options->core.max_value_size + BATCH_BYTES + MAX_RECORD_OVERHEAD;
    server->connections.max_count = server->options->max_connections;
    server->connections.idle_since_ms = clock_ms();
    uv_pipe_init(&server->loop, &server->listener, 0);
    int result = uv_pipe_open(&server->listener, server->options->listener->fd);
    if (result == 0)
        result = uv_listen((uv_stream_t *)&server->listener, SOMAXCONN, on_connection);
    if (result != 0)
        return fail(ST_IO, "cannot listen: %s", uv_strerror(result));
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        uv_signal_init(&server->loop, &server->signals[i]);
        uv_signal_start(&server->signals[i], on_signal, stop_signals[i]);
        uv_unref((uv_handle_t *)&server->signals[i]);
    }
    uv_timer_init(&server->loop, &server->timer);
    uv_timer_start(&server->timer, on_tick, TICK_MS, TICK_MS);
    return ST_OK;
}

void server_hold_signals(bool held) {
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        sigaddset(&signals, stop_signals[i]);
    pthread_sigmask(held ? SIG_BLOCK : SIG_UNBLOCK, &signals, NULL);
}

static void close_handle(uv_handle_t *handle, void *unused) {
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

status_t server_run(const struct server_options *options) {
    struct server server = {.options = options, .runtime = {submit, tick_within, stop}};
    int result = uv_loop_init(&server.loop);
    if (result != 0)
        return fail(ST_IO, "cannot start the event loop: %s", uv_strerror(result));
    server.loop.data = &server;
    status_t status = start(&server);
    if (status == ST_OK) {
        options->on_ready(options->context);
        server_hold_signals(false);
        uv_run(&server.loop, UV_RUN_DEFAULT);
        server_hold_signals(true);
        core_stop(server.connections.core);
        uv_run(&server.loop, UV_RUN_DEFAULT);
    }
    for (size_t i = 0; i < COUNT_OF(server.pools); i++)
        pool_fini(&server.pools[i]);
    core_free(server.connections.core);
    uv_walk(&server.loop, close_handle, NULL);
    uv_run(&server.loop, UV_RUN_DEFAULT);
    uv_loop_close(&server.loop);
    return status;
}
