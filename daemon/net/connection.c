#include "connection.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "clock.h"

enum { INPUT_SIZE = 8192, STALL_MS = 30000 };

struct connection {
    uv_pipe_t pipe;
    LIST_ENTRY(connection) link;
    struct connections *owner;
    struct peer peer;
    struct session *session;
    struct share *share;
    size_t held;
    TAILQ_ENTRY(connection) among_deferred;
    bool deferred;
    size_t last_position; /* for telling a stall */
    uint64_t moved_ms;

    uint8_t input[INPUT_SIZE];
    size_t input_size;
    struct frame frame; /* being received, while it has a body */
    size_t received;
    bool reading;
    bool input_ended;

    bool handling; /* within session_handle() */
    bool awaiting_reply;
    bool writing;
    uv_write_t write;
    struct reply reply;
};

static uv_stream_t *stream_of(struct connection *connection) {
    return (uv_stream_t *)&connection->pipe;
}

static bool is_closing(const struct connection *connection) {
    return uv_is_closing((const uv_handle_t *)&connection->pipe);
}

static void drop_reply(struct reply *reply) {
    buffer_fini(&reply->frame);
    buffer_fini(&reply->attachment);
}

static void advance(struct connection *connection);

static void hold(struct connection *connection, size_t size) {
    if (connection->share)
        shares_hold(&connection->owner->shares, connection->share, &connection->held, size);
    connection->moved_ms = uv_now(connection->pipe.loop);
}

static void set_deferred(struct connection *connection, bool deferred) {
    if (deferred && !connection->deferred)
        TAILQ_INSERT_TAIL(&connection->share->deferred, connection, among_deferred);
    else if (!deferred && connection->deferred)
        TAILQ_REMOVE(&connection->share->deferred, connection, among_deferred);
    connection->deferred = deferred;
}

/* In order, and no further than the first that still has to wait. */
static void retry_deferred(struct share *share) {
    for (struct connection *first; share && (first = TAILQ_FIRST(&share->deferred));) {
        advance(first);
        if (TAILQ_FIRST(&share->deferred) == first)
            return;
    }
}

static void on_closed(uv_handle_t *handle) {
    struct connection *connection = handle->data;
    struct connections *owner = connection->owner;
    LIST_REMOVE(connection, link);
    owner->closed++;
    if (--owner->count == 0)
        owner->idle_since_ms = clock_ms();
    frame_fini(&connection->frame);
    hold(connection, 0);
    set_deferred(connection, false);
    session_free(connection->session);
    retry_deferred(connection->share);
    shares_leave(connection->share);
    free(connection);
}

/* A request in progress points into the session, so the handle closes only after its reply. */
static void close_connection(struct connection *connection) {
    if (!connection->awaiting_reply && !is_closing(connection))
        uv_close((uv_handle_t *)&connection->pipe, on_closed);
}

static void on_written(uv_write_t *write, int result) {
    struct connection *connection = write->data;
    /* A failed write closes nothing: a client may leave without reading, and what it sent still counts. */
    (void)result;
    bool hang_up = connection->reply.hang_up;
    drop_reply(&connection->reply);
    connection->writing = false;
    hold(connection, 0);
    retry_deferred(connection->share);
    if (hang_up)
        close_connection(connection);
    else
        advance(connection);
}

/* libuv passes descriptors only on its IPC pipes. Nothing else is queued here, so the order holds. */
static ssize_t send_descriptors(struct connection *connection, const struct reply *reply) {
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof reply->fds)];
    } control = {0};
    size_t size = reply->fd_count * sizeof(int);
    struct iovec bytes = {reply->frame.data, reply->frame.size};
    struct msghdr message = {
        .msg_iov = &bytes, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = CMSG_SPACE(size)};
    control.header =
        (struct cmsghdr){.cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS, .cmsg_len = CMSG_LEN(size)};
    memcpy(control.room + CMSG_LEN(0), reply->fds, size);
    uv_os_fd_t fd = -1;
    uv_fileno((uv_handle_t *)&connection->pipe, &fd);
    return sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void send_reply(struct peer *peer, struct reply *reply) {
    struct connection *connection = CONTAINER_OF(peer, struct connection, peer);
    connection->awaiting_reply = false;
    /* Later than that, an empty write brings the callback that goes on to the next frame. */
    if (reply->is_silent && connection->handling) {
        hold(connection, 0);
        return;
    }
    connection->reply = *reply;
    hold(connection, 1 + reply->frame.size + reply->attachment.size);
    if (reply->frame.size == 0 && !reply->is_silent) {
        buffer_fini(&connection->reply.attachment);
        connection->reply.hang_up = true;
    }
    /* If the descriptors cannot go, the reply goes without them and the client reads through the socket. */
    ssize_t result = reply->fd_count && reply->frame.size ? send_descriptors(connection, reply) : 0;
    size_t sent = result > 0 ? (size_t)result : 0;
    const uv_buf_t parts[] = {
        {.base = (char *)reply->frame.data + sent, .len = reply->frame.size - sent},
        {.base = (char *)connection->reply.attachment.data, .len = connection->reply.attachment.size},
    };
    connection->write.data = connection;
    connection->writing =
        uv_write(&connection->write, stream_of(connection), parts, parts[1].len ? 2 : 1, on_written) == 0;
    if (!connection->writing) {
        drop_reply(&connection->reply);
        close_connection(connection);
    }
}

static void take_input(struct connection *connection, size_t size) {
    connection->input_size -= size;
    memmove(connection->input, connection->input + size, connection->input_size);
}

static status_t begin_frame(struct connection *connection) {
    struct frame *frame = &connection->frame;
    TRY(frame_init(frame, connection->input, connection->owner->max_attachment));
    const struct connections *owner = connection->owner;
    set_deferred(connection, !shares_allow(&owner->shares, connection->share, frame_body_size(frame),
                                           owner->max_attachment));
    if (connection->deferred)
        return ST_OK;
    hold(connection, frame_body_size(frame));
    frame->body = malloc(frame_body_size(frame));
    if (!frame->body)
        return fail_memory();
    connection->received = smaller(connection->input_size - FRAME_PREFIX_SIZE, frame_body_size(frame));
    memcpy(frame->body, connection->input + FRAME_PREFIX_SIZE, connection->received);
    take_input(connection, FRAME_PREFIX_SIZE + connection->received);
    return ST_OK;
}

static bool frame_incomplete(const struct connection *connection) {
    return connection->frame.body && connection->received < frame_body_size(&connection->frame);
}

static bool is_busy(const struct connection *connection) {
    return connection->awaiting_reply || connection->writing || is_closing(connection);
}

/* Hands the core the next frame. False if it has not all arrived. */
static bool handle_next(struct connection *connection) {
    if (!connection->frame.body) {
        if (connection->input_size < FRAME_PREFIX_SIZE)
            return false;
        status_t status = begin_frame(connection);
        if (status != ST_OK) {
            session_refuse(connection->session, status);
            return false;
        }
    }
    if (connection->deferred || frame_incomplete(connection))
        return false;
    connection->awaiting_reply = connection->handling = true;
    session_handle(connection->session, &connection->frame);
    connection->handling = false;
    return true;
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *room) {
    (void)suggested;
    struct connection *connection = handle->data;
    if (frame_incomplete(connection))
        *room = (uv_buf_t){.base = (char *)connection->frame.body + connection->received,
                           .len = frame_body_size(&connection->frame) - connection->received};
    else
        *room = (uv_buf_t){.base = (char *)connection->input + connection->input_size,
                           .len = INPUT_SIZE - connection->input_size};
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *room) {
    (void)room;
    struct connection *connection = stream->data;
    if (size < 0)
        connection->input_ended = true;
    else if (frame_incomplete(connection))
        connection->received += (size_t)size;
    else
        connection->input_size += (size_t)size;
    advance(connection);
    /* A request without a reply may have made room. */
    retry_deferred(connection->share);
}

static void advance(struct connection *connection) {
    bool draining = connection->owner->draining;
    while (!draining && !is_busy(connection) && handle_next(connection))
        ;
    if (!is_busy(connection) && (draining || (connection->input_ended && !connection->deferred)))
        close_connection(connection);
    if (is_closing(connection))
        return;
    bool wanted = !connection->input_ended && connection->input_size < INPUT_SIZE;
    if (wanted && !connection->reading)
        uv_read_start(stream_of(connection), on_allocate, on_read);
    else if (!wanted && connection->reading)
        uv_read_stop(stream_of(connection));
    connection->reading = wanted;
}

static bool has_input(struct peer *peer) {
    struct connection *connection = CONTAINER_OF(peer, struct connection, peer);
    uv_os_fd_t fd;
    int unread = 0;
    return connection->awaiting_reply || connection->frame.body || connection->input_size ||
           (uv_fileno((uv_handle_t *)&connection->pipe, &fd) == 0 && ioctl(fd, FIONREAD, &unread) == 0 &&
            unread);
}

static bool identify(struct connection *connection) {
    uv_os_fd_t fd;
    struct ucred credentials;
    socklen_t size = sizeof credentials;
    if (uv_fileno((uv_handle_t *)&connection->pipe, &fd) != 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0)
        return false;
    connection->peer = (struct peer){
        .uid = credentials.uid, .pid = credentials.pid, .send = send_reply, .has_input = has_input};
    return true;
}

void connections_accept(struct connections *connections, uv_stream_t *listener) {
    struct connection *connection = calloc(1, sizeof *connection);
    connections->held_up = connection ? NULL : listener;
    if (!connection)
        return;
    uv_pipe_init(listener->loop, &connection->pipe, 0);
    connection->pipe.data = connection;
    connection->owner = connections;
    LIST_INSERT_HEAD(&connections->all, connection, link);
    connections->count++;
    if (uv_accept(listener, stream_of(connection)) != 0 || !identify(connection) ||
        !(connection->share = shares_join(&connections->shares, connection->peer.pid)) ||
        !(connection->session = session_new(connections->core, &connection->peer)))
        close_connection(connection);
    else if (connections->count > connections->max_count)
        session_refuse(connection->session,
                       fail(ST_UNAVAILABLE,
                            "it has reached its limit of %zu connections; raise its `ulimit -n`",
                            connections->max_count));
    else
        advance(connection);
}

void connections_end_stalled(struct connections *connections) {
    if (connections->held_up && !connections->draining)
        connections_accept(connections, connections->held_up);
    struct connection *connection;
    LIST_FOREACH (connection, &connections->all, link) {
        if (!connection->writing && !frame_incomplete(connection))
            continue;
        size_t position = connection->writing ? uv_stream_get_write_queue_size(stream_of(connection))
                                              : connection->received;
        if (position != connection->last_position)
            connection->moved_ms = uv_now(connection->pipe.loop);
        connection->last_position = position;
        if (uv_now(connection->pipe.loop) - connection->moved_ms >= STALL_MS)
            close_connection(connection);
    }
    /* Those that wait for other processes' large frames. */
    struct share *share;
    LIST_FOREACH (share, &connections->shares.all, link)
        retry_deferred(share);
}

void connections_drain(struct connections *connections) {
    connections->draining = true;
    struct connection *connection;
    LIST_FOREACH (connection, &connections->all, link)
        if (!is_busy(connection))
            close_connection(connection);
}

void connections_abort(struct connections *connections) {
    struct connection *connection;
    LIST_FOREACH (connection, &connections->all, link)
        close_connection(connection);
}
