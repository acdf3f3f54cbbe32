#include "detach.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bounds.h"
#include "detached.h"
#include "log.h"

#define LOG_FILE "phonocache.log"
#define LOG_ROTATION_SIZE MIB

static int report_fd = -1;

static _Noreturn void relay_report(int fd) {
    char report[FAILURE_TEXT_SIZE + 2] = "";
    if (TEMP_FAILURE_RETRY(read(fd, report, sizeof report - 1)) <= 0) {
        fputs("phonocached: it died while starting; phonocache.log in its directory may say why\n", stderr);
        _exit(1);
    }
    if (report[1])
        fprintf(stderr, "phonocached: %s\n", report + 1);
    _exit(report[0]);
}

status_t detach_begin(void) {
    detached_close_inherited();
    /* Whoever started us is not whom these describe. */
    unsetenv("NOTIFY_SOCKET");
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        return fail_errno("cannot go into the background");
    close(ends[child ? 1 : 0]);
    if (child)
        relay_report(ends[0]);
    report_fd = ends[1];
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0 || setsid() < 0)
        return fail_errno("cannot go into the background");
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    close(null);
    return ST_OK;
}

void detach_open_log(void) {
    struct stat found;
    if (stat(LOG_FILE, &found) == 0 && (size_t)found.st_size > LOG_ROTATION_SIZE)
        rename(LOG_FILE, LOG_FILE ".1");
    /* A full disk must not keep the daemon from starting, since a flush is the cure. */
    int fd = open(LOG_FILE, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd >= 0) {
        dup2(fd, STDERR_FILENO);
        close(fd);
    }
    log_init();
}

bool detach_report(int exit_status, const char *message) {
    if (report_fd < 0)
        return false;
    dprintf(report_fd, "%c%s", exit_status, message);
    close(report_fd);
    report_fd = -1;
    return true;
}
