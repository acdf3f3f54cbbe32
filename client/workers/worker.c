#include "worker.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "canonical.h"
#include "clock.h"
#include "lines.h"

enum { GRACE_MS = 2000, READ_SIZE = 1 << 18 };

/* Python would answer Ctrl-C with a traceback while it starts. A worker takes the signal back once it has
 * started, so that of a background job, which Ctrl-C must not end, also has it blocked. */
static void shield_from_interrupts(void) {
    sigset_t signals;
    sigemptyset(&signals);
    if (signal(SIGINT, SIG_IGN) == SIG_IGN)
        sigaddset(&signals, SIGINT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
}

static _Noreturn void become_worker(int channel, const char *const *argv) {
    /* A killed build leaves no worker behind. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    shield_from_interrupts();
    /* What a producer prints goes to stderr, away from both the protocol and this command's results. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (null >= 0 && dup2(null, STDIN_FILENO) >= 0 && dup2(channel, WORKER_FD) >= 0 &&
        fcntl(WORKER_FD, F_SETFD, 0) == 0)
        execvp(argv[0], (char *const *)argv);
    fprintf(stderr, "phonocache: cannot run %s: %m\n", QUOTE_TEXT(argv[0]));
    _exit(127);
}

status_t worker_start(struct worker *worker, const char *const *argv) {
    *worker = (struct worker){0};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno("cannot start a producer");
    pid_t pid = fork();
    if (pid == 0)
        become_worker(ends[1], argv);
    status_t status = pid > 0 ? ST_OK : fail_errno("cannot start a producer");
    close(ends[1]);
    if (pid > 0)
        *worker = (struct worker){.pid = pid, .fd = ends[0]};
    else
        close(ends[0]);
    return status;
}

struct formatted worker_describe_exit(int status) {
    if (WIFSIGNALED(status))
        return text_format("was killed by signal %d (%s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
    return text_format("exited with status %d", WEXITSTATUS(status));
}

void worker_dismiss(struct worker *worker) {
    if (worker->pid)
        shutdown(worker->fd, SHUT_WR);
}

const char *worker_stop(struct worker *worker, bool at_once) {
    if (!worker->pid)
        return "is not running";
    int status = 0;
    uint64_t asked_ms = clock_ms() + (at_once ? 0 : GRACE_MS);
    worker_dismiss(worker);
    /* SIGTERM comes first, so that it can take its own children along. */
    while (waitpid(worker->pid, &status, WNOHANG | (worker->is_resident && !at_once ? WUNTRACED : 0)) == 0) {
        if (clock_ms() >= asked_ms)
            kill(worker->pid, clock_ms() < asked_ms + GRACE_MS / 10 ? SIGTERM : SIGKILL);
        clock_sleep_ms(1);
    }
    close(worker->fd);
    buffer_fini(&worker->outgoing);
    buffer_fini(&worker->incoming);
    static _Thread_local struct formatted ending;
    const char *cause = json_string_value(worker->exit_cause);
    ending = cause ? text_format("exited, as %s", cause) : worker_describe_exit(status);
    json_decref(worker->exit_cause);
    *worker = (struct worker){0};
    return ending.text;
}

/* Its children may keep the connection open. */
static bool has_exited(const struct worker *worker) {
    siginfo_t child = {0};
    return waitid(P_PID, (id_t)worker->pid, &child, WEXITED | WNOHANG | WNOWAIT) == 0 && child.si_pid &&
           recv(worker->fd, &(char){0}, 1, MSG_DONTWAIT | MSG_PEEK) <= 0;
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
    worker->moved = got > 0 ? (size_t)got : 0;
    return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR) && !has_exited(worker));
}

bool worker_wait(struct worker *worker, int timeout_ms) {
    poll(&(struct pollfd){.fd = worker->fd, .events = worker->outgoing.size ? POLLIN | POLLOUT : POLLIN}, 1,
         timeout_ms);
    return worker_transfer(worker);
}

status_t worker_send(struct worker *worker, const json_t *message) {
    canonical_append(&worker->outgoing, message);
    buffer_append_text(&worker->outgoing, "\n");
    return buffer_status(&worker->outgoing);
}

status_t worker_reply(struct worker *worker, json_t **reply, struct slice *packed) {
    struct slice rest = slice_after(buffer_slice(&worker->incoming), worker->consumed);
    const uint8_t *end = rest.size ? memchr(rest.data, '\n', rest.size) : NULL;
    if (!end)
        return ST_MISS;
    size_t size = (size_t)(end - rest.data);
    int64_t length;
    bool is_bare = word_is_integer(slice_of(rest.data, size), &length);
    *reply = is_bare ? json_null() : json_loadb((const char *)rest.data, size, JSON_ALLOW_NUL, NULL);
    if (!*reply)
        return fail(ST_PROTOCOL, "the producer sent %s where a reply was due",
                    QUOTE(slice_of(rest.data, size)));
    size_t more = (size_t)(is_bare ? length : json_integer_value(json_object_get(*reply, "size")));
    if (more > rest.size - size - 1) {
        json_decref(*reply);
        *reply = NULL;
        return ST_MISS;
    }
    if (packed)
        *packed = slice_of(end + 1, more);
    worker->consumed += size + 1 + more;
    return ST_OK;
}

static status_t await_reply(struct worker *worker, json_t **reply) {
    status_t status = ST_MISS;
    while (status == ST_MISS && worker_wait(worker, -1))
        status = worker_reply(worker, reply, NULL);
    return status;
}

status_t worker_ask(const char *const *argv, const json_t *request, json_t **reply) {
    struct worker worker;
    TRY(worker_start(&worker, argv));
    status_t status = request ? worker_send(&worker, request) : ST_OK;
    if (status == ST_OK)
        status = await_reply(&worker, reply);
    const char *ending = worker_stop(&worker, false);
    return status == ST_MISS ? fail(ST_IO, "it %s", ending) : status;
}
