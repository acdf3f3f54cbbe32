#include "worker.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clock.h"
#include "text.h"

enum { CHANNEL_FD = 3, GRACE_MS = 2000, READ_SIZE = 65536 };

status_t worker_start(struct worker *worker, char *const *argv) {
    *worker = (struct worker){0};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno("cannot start a producer");
    /* What a producer prints goes to stderr, away from both the protocol and this command's results. */
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], CHANNEL_FD);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    int result = posix_spawnp(&worker->pid, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    worker->fd = ends[0];
    if (result == 0)
        return ST_OK;
    close(ends[0]);
    worker->pid = 0;
    errno = result;
    return fail_errno("cannot run %s", QUOTE_TEXT(argv[0]));
}

const char *worker_stop(struct worker *worker, bool at_once) {
    static char ending[80];
    if (!worker->pid)
        return "is not running";
    close(worker->fd);
    int status = 0;
    uint64_t deadline = clock_ms() + (at_once ? 0 : GRACE_MS);
    while (waitpid(worker->pid, &status, WNOHANG) == 0) {
        if (clock_ms() >= deadline)
            kill(worker->pid, SIGKILL);
        clock_sleep_ms(1);
    }
    buffer_fini(&worker->outgoing);
    buffer_fini(&worker->incoming);
    *worker = (struct worker){0};
    if (WIFSIGNALED(status))
        snprintf(ending, sizeof ending, "was killed by signal %d (%s)", WTERMSIG(status),
                 strsignal(WTERMSIG(status)));
    else
        snprintf(ending, sizeof ending, "exited with status %d", WEXITSTATUS(status));
    return ending;
}

bool worker_transfer(struct worker *worker) {
    ssize_t sent = worker->outgoing.size ? send(worker->fd, worker->outgoing.data, worker->outgoing.size,
                                                MSG_DONTWAIT | MSG_NOSIGNAL)
                                         : 0;
    buffer_consume(&worker->outgoing, sent > 0 ? (size_t)sent : 0);
    buffer_consume(&worker->incoming, worker->consumed);
    worker->consumed = 0;
    uint8_t *room = buffer_extend(&worker->incoming, READ_SIZE);
    if (!room)
        return false;
    ssize_t got = recv(worker->fd, room, READ_SIZE, MSG_DONTWAIT);
    worker->incoming.size -= READ_SIZE - (got > 0 ? (size_t)got : 0);
    return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
}

status_t worker_reply(struct worker *worker, json_t **reply) {
    struct slice rest = slice_after(buffer_slice(&worker->incoming), worker->consumed);
    const uint8_t *end = rest.size ? memchr(rest.data, '\n', rest.size) : NULL;
    if (!end)
        return ST_MISS;
    size_t size = (size_t)(end - rest.data);
    *reply = json_loadb((const char *)rest.data, size, JSON_ALLOW_NUL, NULL);
    worker->consumed += size + 1;
    return *reply ? ST_OK
                  : fail(ST_PROTOCOL, "the producer sent %s where a reply was due",
                         QUOTE(slice_of(rest.data, size)));
}
