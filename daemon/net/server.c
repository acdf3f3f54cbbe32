#include "server.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "clock.h"
#include "connection.h"
#include "log.h"
#include "socket_path.h"
#include "systemd.h"
#include "thread_pool.h"

enum { READER_THREADS = 4, TICK_MS = 1000, DRAIN_MS = 2000 };

static const int stop_signals[] = {SIGTERM, SIGINT};

struct server {
    const struct server_options *options;
    struct runtime runtime;
    uv_loop_t loop;
    uv_pipe_t *listener;
    uv_timer_t timer;
    uv_signal_t signals[COUNT_OF(stop_signals)];
    struct thread_pool pools[LANE_COUNT]; /* by lane */
    struct connections connections;
    uint64_t upkeep_ms;
    uint64_t closed_at_last_trim;
    bool had_crowd;
    bool stop_wanted, has_said_unreachable;
};

static struct server *server_of(struct runtime *runtime) {
    return CONTAINER_OF(runtime, struct server, runtime);
}

static void submit(struct runtime *runtime, enum lane lane, struct job *job) {
    thread_pool_submit(&server_of(runtime)->pools[lane], job);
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

static void on_connection(uv_stream_t *listener, int result) {
    struct server *server = listener->loop->data;
    if (result == 0)
        connections_accept(&server->connections, listener);
}

static void free_handle(uv_handle_t *handle) {
    free(handle);
}

static void stop_listening(struct server *server) {
    if (server->listener)
        uv_close((uv_handle_t *)server->listener, free_handle);
    server->listener = NULL;
}

static status_t start_listening(struct server *server) {
    stop_listening(server);
    if (!(server->listener = malloc(sizeof *server->listener)))
        return fail_memory();
    uv_pipe_init(&server->loop, server->listener, 0);
    int result = uv_pipe_open(server->listener, server->options->listener->fd);
    if (result == 0)
        result = uv_listen((uv_stream_t *)server->listener, SOMAXCONN, on_connection);
    return result == 0 ? ST_OK : fail(ST_IO, "cannot listen: %s", uv_strerror(result));
}

static status_t restore_socket(struct server *server) {
    /* A new socket file would make an `rm -r` of the directory fail. */
    if (access(DIRECTORY_FORMAT_FILE, F_OK) != 0)
        return fail(ST_IO, "so is " DIRECTORY_FORMAT_FILE);
    if (server->options->idle_exit_ms && !server->connections.count)
        return fail(ST_IO, "the next client will start another daemon");
    struct listener *listener = server->options->listener;
    int old_fd = listener->fd;
    TRY(listener_restore(listener));
    status_t status = listener->fd == old_fd ? ST_OK : start_listening(server);
    server->stop_wanted |= status != ST_OK;
    return status;
}

/* A daemon that nobody can reach only keeps others out of its directory, so it leaves with its last client.
 */
static void stay_reachable(struct server *server) {
    if (server->connections.draining || server->options->core.directory->displaced ||
        listener_is_reachable(server->options->listener))
        return;
    status_t status = restore_socket(server);
    if (status == ST_OK)
        log_line(LOG_WARNING, "the socket was removed, and has been made again");
    else if (!server->has_said_unreachable)
        log_line(LOG_WARNING, "stopping once no client is left, as the socket is gone: %s", failure_text());
    server->has_said_unreachable = status != ST_OK;
    server->stop_wanted |= status != ST_OK && !server->connections.count;
}

static void begin_stop(struct server *server) {
    if (server->stop_wanted)
        systemd_notify("STOPPING=1");
    core_begin_stop(server->connections.core);
    listener_unlink(server->options->listener);
    stop_listening(server);
    connections_drain(&server->connections);
    uv_unref((uv_handle_t *)&server->timer);
    uv_timer_start(&server->timer, on_tick, DRAIN_MS, TICK_MS);
}

static bool idle_too_long(const struct server *server) {
    uint64_t limit = server->options->idle_exit_ms;
    return limit && server->connections.count == 0 && clock_ms() - server->connections.idle_since_ms >= limit;
}

/* malloc would keep what a crowd of clients has used. Its last few may close after a trim, so one more
 * follows. */
static void give_back_memory(struct server *server) {
    enum { CROWD = 64 };
    uint64_t closed = server->connections.closed - server->closed_at_last_trim;
    if (closed < (server->had_crowd ? 1 : CROWD))
        return;
    server->had_crowd = closed >= CROWD;
    server->closed_at_last_trim = server->connections.closed;
    malloc_trim(0);
}

static void on_tick(uv_timer_t *timer) {
    struct server *server = timer->loop->data;
    core_tick(server->connections.core);
    if (uv_now(timer->loop) - server->upkeep_ms >= TICK_MS / 2) {
        server->upkeep_ms = uv_now(timer->loop);
        connections_end_stalled(&server->connections);
        give_back_memory(server);
        stay_reachable(server);
        systemd_alive(core_write_ms(server->connections.core));
    }
    if (server->connections.draining) {
        connections_abort(&server->connections);
    } else if (server->stop_wanted || server->options->core.directory->displaced) {
        begin_stop(server);
    } else if (idle_too_long(server)) {
        log_line(LOG_INFO, "stopping, as no client is left");
        server->stop_wanted = true;
        begin_stop(server);
    }
}

static status_t start(struct server *server) {
    TRY(thread_pool_init(&server->pools[LANE_READ], &server->loop, READER_THREADS));
    TRY(thread_pool_init(&server->pools[LANE_WRITE], &server->loop, 1));
    TRY(thread_pool_init(&server->pools[LANE_COPY], &server->loop, 1));
    TRY(core_new(&server->options->core, &server->runtime, &server->connections.core));
    server->connections.max_attachment =
        server->options->core.max_value_size + BATCH_BYTES + MAX_RECORD_OVERHEAD;
    server->connections.max_count = server->options->max_connections;
    server->connections.idle_since_ms = clock_ms();
    TRY(start_listening(server));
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

status_t server_run(const struct server_options *options, bool *was_stopped) {
    struct server server = {.options = options, .runtime = {submit, tick_within, stop}};
    int result = uv_loop_init(&server.loop);
    if (result != 0)
        return fail(ST_IO, "cannot start the event loop: %s", uv_strerror(result));
    server.loop.data = &server;
    status_t status = start(&server);
    if (status == ST_OK) {
        options->on_ready(&options->core);
        server_hold_signals(false);
        uv_run(&server.loop, UV_RUN_DEFAULT);
        server_hold_signals(true);
        core_stop(server.connections.core);
        uv_run(&server.loop, UV_RUN_DEFAULT);
    }
    for (size_t i = 0; i < COUNT_OF(server.pools); i++)
        thread_pool_fini(&server.pools[i]);
    core_free(server.connections.core);
    *was_stopped = server.stop_wanted;
    stop_listening(&server);
    uv_walk(&server.loop, close_handle, NULL);
    uv_run(&server.loop, UV_RUN_DEFAULT);
    uv_loop_close(&server.loop);
    return status;
}
