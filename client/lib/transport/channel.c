#include "channel.h"

#include <errno.h>
#include <grp.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "directory_id.h"
#include "socket_path.h"
#include "text.h"

void answer_fini(struct answer *answer) {
    frame_fini(&answer->frame);
    while (answer->fd_count)
        close(answer->fds[--answer->fd_count]);
}

/* In a forked child: the daemon must see the connection end when its real owner dies. */
static void close_socket(struct resource *resource) {
    struct channel *channel = CONTAINER_OF(resource, struct channel, resource);
    if (channel->fd >= 0)
        close(channel->fd);
    channel->fd = -1;
}

static status_t kill_channel(struct channel *channel, status_t status) {
    process_lock();
    close_socket(&channel->resource);
    process_unlock();
    return status;
}

void channel_free(struct channel *channel) {
    if (!channel)
        return;
    int cause = errno;
    process_lock();
    close_socket(&channel->resource);
    process_remove(&channel->resource);
    process_unlock();
    free(channel);
    errno = cause;
}

#define OWN_CACHE \
    "or get a cache of your own with --dir, phonocache.open(), or PHONOCACHE_DIR without PHONOCACHE_SOCKET"

static status_t explain_denial(const char *socket) {
    struct stat file;
    struct group group;
    struct group *found = NULL;
    char room[16384];
    if (stat(socket, &file) == 0 && file.st_mode & S_IWGRP && file.st_gid != 0)
        getgrgid_r(file.st_gid, &group, room, sizeof room, &found);
    if (found)
        return fail(
            ST_DENIED,
            "%s; you are not in its group: run `sudo usermod -aG %s $USER` and log in again, " OWN_CACHE,
            failure_text(), found->gr_name);
    return fail(ST_DENIED, "%s; ask its owner to open it to a group of yours, " OWN_CACHE, failure_text());
}

static status_t connect_socket(struct channel *channel, const struct endpoint *endpoint) {
    if (channel->fd < 0)
        return fail_errno("cannot make a socket");
    if (socket_path_connect(channel->fd, endpoint->socket) != 0) {
        status_t status = fail_errno("cannot connect to %s", QUOTE_TEXT(endpoint->socket));
        if (status == ST_DENIED)
            return explain_denial(endpoint->socket);
        return ST_UNAVAILABLE;
    }
    struct ucred daemon;
    socklen_t size = sizeof daemon;
    if (getsockopt(channel->fd, SOL_SOCKET, SO_PEERCRED, &daemon, &size) != 0)
        return fail_errno("cannot tell who listens on %s", QUOTE_TEXT(endpoint->socket));
    if (endpoint->directory && daemon.uid != geteuid())
        return fail(ST_DENIED,
                    "the daemon in %s runs as uid %u, not as you; use a directory of your own, or connect to "
                    "its socket",
                    QUOTE_TEXT(endpoint->directory), daemon.uid);
    channel->daemon_pid = daemon.pid;
    channel->directory_id = directory_id_of(endpoint);
    channel->endpoint = endpoint;
    return ST_OK;
}

status_t channel_new(const struct endpoint *endpoint, struct channel **channel) {
    struct channel *made = calloc(1, sizeof *made);
    if (!made)
        return fail_memory();
    made->resource.after_fork = close_socket;
    process_lock();
    made->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    process_add(&made->resource);
    process_unlock();
    status_t status = connect_socket(made, endpoint);
    if (status != ST_OK) {
        channel_free(made);
        return status;
    }
    /* If this fails, the wait for its reply says why, unless the daemon has heard nothing to reply to. */
    made->last_id = 1;
    if (!channel_post(made, &(struct message){.id = 1, .op = OP_HELLO, .version = PROTOCOL_VERSION}) &&
        errno == ENOMEM) {
        channel_free(made);
        return fail_memory();
    }
    *channel = made;
    return ST_OK;
}

bool channel_post(struct channel *channel, const struct message *request) {
    SCOPED_BUFFER frame = {0};
    bool sent = false;
    if (frame_encode(&frame, request) == ST_OK) {
        ssize_t size = send(channel->fd, frame.data, frame.size, MSG_NOSIGNAL);
        sent = size == (ssize_t)frame.size;
        if (!sent && (size >= 0 || (errno != EAGAIN && request->op != OP_HELLO)))
            kill_channel(channel, ST_OK);
    }
    return sent;
}

static status_t hung_up(void) {
    return fail(ST_UNAVAILABLE, "it closed the connection");
}

/* ST_MISS if the daemon stopped reading, in which case it may have left a reply that says why. */
static status_t send_all(const struct channel *channel, struct slice head, struct slice tail,
                         struct patience *patience) {
    while (head.size + tail.size) {
        struct iovec parts[] = {{(void *)head.data, head.size}, {(void *)tail.data, tail.size}};
        ssize_t sent =
            sendmsg(channel->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN && errno != EINTR)
            return ST_MISS;
        if (sent < 0) {
            TRY(patience_poll(patience, channel->fd, POLLOUT));
            continue;
        }
        size_t of_head = smaller((size_t)sent, head.size);
        head = slice_after(head, of_head);
        tail = slice_after(tail, (size_t)sent - of_head);
        patience_renew(patience);
    }
    return ST_OK;
}

static void keep_descriptors(struct msghdr *message, struct answer *answer) {
    for (struct cmsghdr *header = CMSG_FIRSTHDR(message); header; header = CMSG_NXTHDR(message, header)) {
        for (size_t at = 0; header->cmsg_type == SCM_RIGHTS && CMSG_LEN(at) < header->cmsg_len;
             at += sizeof(int)) {
            int fd;
            memcpy(&fd, CMSG_DATA(header) + at, sizeof fd);
            if (answer->fd_count < COUNT_OF(answer->fds))
                answer->fds[answer->fd_count++] = fd;
            else
                close(fd);
        }
    }
}

static status_t receive_all(const struct channel *channel, uint8_t *to, size_t size,
                            struct patience *patience, struct answer *answer) {
    for (size_t done = 0; done < size;) {
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof answer->fds)];
        struct iovec room = {to + done, size - done};
        struct msghdr message = {
            .msg_iov = &room, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
        ssize_t got = recvmsg(channel->fd, &message, MSG_CMSG_CLOEXEC);
        if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
            return hung_up();
        if (got < 0) {
            TRY(patience_poll(patience, channel->fd, POLLIN));
            continue;
        }
        keep_descriptors(&message, answer);
        done += (size_t)got;
        patience_renew(patience);
    }
    return ST_OK;
}

/* Waking a sleeping CPU takes about as long as a reply from memory. So while replies come that fast, the next
 * is awaited awake, giving way to whatever else wants the CPU. */
static status_t await_reply(struct channel *channel, const struct patience *patience) {
    enum { QUICK_NS = 150000 };
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + QUICK_NS;
    for (bool awake = channel->answers_quickly; awake; awake = clock_ns(CLOCK_MONOTONIC) < deadline) {
        if (poll(&(struct pollfd){.fd = channel->fd, .events = POLLIN}, 1, 0) > 0)
            return ST_OK;
        sched_yield();
    }
    TRY(patience_poll(patience, channel->fd, POLLIN));
    channel->answers_quickly = clock_ns(CLOCK_MONOTONIC) < deadline;
    return ST_OK;
}

static status_t receive_frame(struct channel *channel, struct patience *patience, struct answer *answer) {
    if (channel->fd < 0)
        return hung_up();
    uint8_t prefix[FRAME_PREFIX_SIZE];
    TRY(await_reply(channel, patience));
    TRY(receive_all(channel, prefix, sizeof prefix, patience, answer));
    struct frame *frame = &answer->frame;
    TRY(frame_init(frame, prefix, CEILING_VALUE_SIZE + BATCH_BYTES + MAX_RECORD_OVERHEAD));
    frame->body = malloc(frame_body_size(frame));
    if (!frame->body)
        return fail_memory();
    TRY(receive_all(channel, frame->body, frame_body_size(frame), patience, answer));
    TRY(frame_decode(frame));
    /* A refusal of a frame that the daemon could not read has no id. */
    if (frame->message.id != channel->last_id && (frame->message.id || !frame->message.status))
        return fail(ST_PROTOCOL, "the daemon answered a different request");
    return ST_OK;
}

static status_t receive_answer(struct channel *channel, struct patience *patience, struct answer *answer) {
    *answer = (struct answer){.directory_id = channel->directory_id};
    status_t status = receive_frame(channel, patience, answer);
    const struct message *reply = &answer->frame.message;
    if (status != ST_OK || reply->status == ST_PROTOCOL || (reply->status && !channel->greeted))
        kill_channel(channel, status);
    if (status == ST_OK && reply->status) {
        SCOPED_BUFFER text = {0};
        text_append_printable(&text, reply->error);
        status = fail(reply->status > ST_MISS && reply->status <= ST_STALE && reply->status != ST_INTERRUPTED
                          ? (status_t)reply->status
                          : ST_IO,
                      "%s", buffer_text(&text));
    }
    channel->may_fill_silently = status == ST_OK && reply->no_reply;
    if (status != ST_OK)
        answer_fini(answer);
    return status;
}

/* Someone has had a daemon of other data listen at this very path, as the user units do with a --dir. A copy
 * of a directory has a link to the socket instead, and any other daemon binds a relative name. */
static bool stands_in(const struct channel *channel) {
    struct sockaddr_un name = {0};
    socklen_t size = sizeof name - 1;
    struct stat bound;
    struct stat asked;
    return getpeername(channel->fd, (struct sockaddr *)&name, &size) == 0 && name.sun_path[0] == '/' &&
           lstat(name.sun_path, &bound) == 0 && lstat(channel->endpoint->socket, &asked) == 0 &&
           S_ISSOCK(asked.st_mode) && asked.st_nlink == 1 && bound.st_dev == asked.st_dev &&
           bound.st_ino == asked.st_ino && channel->directory_id == directory_id_of(channel->endpoint) &&
           !directory_is_taken(channel->endpoint);
}

/* A daemon that names no directory may serve this one, and a second must not be started there. */
static bool reached_its_directory(const struct channel *channel, const struct message *greeting) {
    return !channel->endpoint->directory || !greeting->inode ||
           channel->directory_id == directory_id_from(greeting->device, greeting->inode) ||
           stands_in(channel);
}

static status_t explain_mismatch(const struct channel *channel) {
    if (channel->version > PROTOCOL_VERSION)
        return fail(ST_UNSUPPORTED, "its daemon is of a later release than this client, " PHONOCACHE_VERSION
                                    "; upgrade phonocache for this program");
    return fail(
        ST_UNSUPPORTED,
        "its daemon is of an earlier release; end it with `phonocache stop` and the same --dir or --socket, "
        "or if systemd runs it, upgrade it and run `systemctl restart phonocache`");
}

static status_t await_greeting(struct channel *channel, struct patience *patience) {
    if (channel->version)
        return ST_OK;
    struct answer answer;
    TRY(receive_answer(channel, patience, &answer));
    const struct message *greeting = &answer.frame.message;
    channel->version = greeting->version;
    channel->max_value_size = greeting->max_value;
    channel->own_uid = (uid_t)greeting->uid;
    channel->is_other_directory = !reached_its_directory(channel, greeting);
    answer_fini(&answer);
    if (channel->is_other_directory)
        return kill_channel(channel, fail(ST_UNAVAILABLE, "it serves another directory"));
    channel->greeted = channel->version == PROTOCOL_VERSION;
    return ST_OK;
}

status_t channel_exchange(struct channel *channel, const struct message *request, struct patience *patience,
                          struct answer *answer) {
    *answer = (struct answer){0};
    TRY(await_greeting(channel, patience));
    if (!channel->greeted && request->op != OP_STOP)
        return kill_channel(channel, explain_mismatch(channel));
    if (request->attachment.size > channel->max_value_size + BATCH_BYTES + MAX_RECORD_OVERHEAD)
        return fail(ST_BAD_VALUE,
                    "a value is larger than the limit of %s; split it, or raise the daemon's --max-value",
                    SIZE_TEXT(channel->max_value_size));
    struct message numbered = *request;
    numbered.id = ++channel->last_id;
    struct buffer frame = {0};
    status_t status = frame_encode(&frame, &numbered);
    if (status == ST_OK)
        status = send_all(channel, buffer_slice(&frame), request->attachment, patience);
    buffer_fini(&frame);
    channel->requests_sent += status == ST_OK;
    if (status != ST_OK && status != ST_MISS)
        return kill_channel(channel, status);
    return status == ST_OK && request->no_reply ? ST_OK : receive_answer(channel, patience, answer);
}
