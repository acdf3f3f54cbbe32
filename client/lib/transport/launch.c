#include "launch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "files.h"
#include "socket_path.h"
#include "text.h"

#define PROGRAM "phonocached"

static status_t spawn(const struct endpoint *endpoint, int error_fd, pid_t *pid) {
    struct path program =
        endpoint->daemon_program ? path_format("%s", endpoint->daemon_program) : program_find(PROGRAM);
    char *arguments[] = {program.text, "--dir", endpoint->directory, "--idle-exit", "60", "--detach", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int result = posix_spawn_file_actions_adddup2(&actions, error_fd, STDERR_FILENO);
    /* The daemon must not inherit a worker's blocked or ignored SIGTERM, nor a Ctrl-C meant for the job. */
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
    if (result == 0)
        result = posix_spawnp(pid, program.text, &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    errno = result;
    return result == 0 ? ST_OK : fail_errno("cannot run %s", QUOTE_TEXT(program.text));
}

/* Neither sign of the starter's end is enough alone: another thread's fork may hold the pipe open, and the
 * program may reap its children itself. So the verdict is what the starter wrote, not how it exited. */
static status_t await_starter(pid_t pid, int fd, const struct patience *patience) {
    while (waitpid(pid, NULL, WNOHANG) == 0) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 10) > 0) {
            TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
            break;
        }
        failure_set("the daemon is still starting");
        status_t status = patience_pause(patience, 0);
        if (status != ST_OK) {
            kill(pid, SIGKILL);
            TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
            return status;
        }
    }
    char said[FAILURE_TEXT_SIZE] = "";
    if (read(fd, said, sizeof said - 1) <= 0)
        return ST_OK;
    said[strcspn(said, "\n")] = '\0';
    return fail(strstr(said, PROGRAM ": " DIRECTORY_TAKEN) == said ? ST_BUSY : ST_IO, "%s", said);
}

status_t launch_daemon(const struct endpoint *endpoint, const struct patience *patience) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return fail_errno("cannot start a daemon");
    pid_t pid = 0;
    status_t status = spawn(endpoint, ends[1], &pid);
    close(ends[1]);
    if (status == ST_OK)
        status = await_starter(pid, ends[0], patience);
    close(ends[0]);
    return status;
}
