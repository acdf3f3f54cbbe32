#include "detached.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "files.h"
#include "text.h"

static status_t spawn(char *const *arguments, char *const *environment, int error_fd, pid_t *pid) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int result = posix_spawn_file_actions_adddup2(&actions, error_fd, STDERR_FILENO);
    /* It must not inherit a worker's blocked or ignored SIGTERM, nor a Ctrl-C meant for the job. */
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
        result = posix_spawnp(pid, arguments[0], &actions, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    errno = result;
    return result == 0 ? ST_OK : fail_errno("cannot run %s", QUOTE_TEXT(arguments[0]));
}

/* Neither sign of the starter's end is enough alone: another thread's fork may hold the pipe open, and the
 * program may reap its children itself. So the verdict is what the starter wrote, not how it exited. */
static status_t await_starter(const char *program, pid_t pid, int fd, const struct patience *patience) {
    while (waitpid(pid, NULL, WNOHANG) == 0) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 10) > 0) {
            TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
            break;
        }
        failure_set("%s is still starting", QUOTE_TEXT(program));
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
    if (path_has_suffix(said, "\n"))
        said[strlen(said) - 1] = '\0';
    return fail(ST_IO, "%s", said);
}

status_t detached_start(char *const *arguments, char *const *environment, const struct patience *patience) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return fail_errno("cannot run %s", QUOTE_TEXT(arguments[0]));
    pid_t pid = 0;
    status_t status = spawn(arguments, environment, ends[1], &pid);
    close(ends[1]);
    if (status == ST_OK)
        status = await_starter(arguments[0], pid, ends[0], patience);
    close(ends[0]);
    return status;
}

void detached_close_inherited(void) {
    SCOPED_DIR *listing = opendir("/proc/self/fd");
    if (!listing) {
        for (long fd = sysconf(_SC_OPEN_MAX); --fd > STDERR_FILENO;)
            close((int)fd);
        return;
    }
    for (const char *name; (name = directory_next_name(listing));) {
        int fd = (int)strtol(name, NULL, 10);
        if (fd > STDERR_FILENO && fd != dirfd(listing))
            close(fd);
    }
}
