/* The event loop: it joins the listener, the connections and the threads to the core. */
#pragma once

#include "core.h"
#include "listener.h"

struct server_options {
    struct core_options core;
    struct listener *listener;
    uint64_t idle_exit_ms; /* 0 to stay */
    size_t max_connections;
    void (*on_ready)(const struct core_options *core);
};

/* Held, a stop signal waits for the loop, so that start-up and the last writes are not cut short. */
void server_hold_signals(bool held);

/* Serves until a signal, a client, idleness or a displaced directory stops it, and every accepted write is on
 * disk. `was_stopped` is false if nothing but the last was the cause. */
MUST_CHECK status_t server_run(const struct server_options *options, bool *was_stopped);
