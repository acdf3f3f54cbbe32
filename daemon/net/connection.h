/* Client connections: bytes to frames, and replies to bytes. Each has one request in progress, and is not
 * read past a small buffer until its reply is written, so a client that never reads cannot grow a queue. */
#pragma once

#include <sys/queue.h>
#include <uv.h>

#include "session.h"
#include "shares.h"

struct connections {
    struct core *core;
    size_t max_attachment;
    LIST_HEAD(, connection) all;
    struct shares shares;
    size_t count, max_count;
    uint64_t closed;
    uint64_t idle_since_ms; /* when the last one closed */
    bool draining;
    /* A listener with a client that there was no memory for. libuv announces no other until it is accepted.
     */
    uv_stream_t *held_up;
};

void connections_accept(struct connections *connections, uv_stream_t *listener);

/* Closes those that have been in the middle of a frame, in either direction, with no progress for long.
 * Also tries again to accept a client that is held up. */
void connections_end_stalled(struct connections *connections);

/* Closes each connection once its request in progress is answered. */
void connections_drain(struct connections *connections);
/* Closes those that only wait for their clients to read. */
void connections_abort(struct connections *connections);
