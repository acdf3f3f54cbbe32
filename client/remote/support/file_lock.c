#include "file_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "clock.h"
#include "files.h"
#include "text.h"

static status_t await_lock(int fd, const char *path, int kind, const struct patience *patience,
                           bool watches) {
    for (uint64_t waited_ms = 0; flock(fd, kind | LOCK_NB) != 0 && file_is_at(fd, AT_FDCWD, path);) {
        struct stat found;
        if (errno != EWOULDBLOCK || fstat(fd, &found) != 0)
            return fail_errno("cannot lock it");
        if (!patience || (watches && waited_ms > patience->limit_ms &&
                          (uint64_t)found.st_mtime * 1000 + patience->limit_ms < clock_wall_micros() / 1000))
            return fail(ST_BUSY, "another process holds it");
        uint64_t pause_ms = smaller(waited_ms / 4 + 1, 20);
        clock_sleep_ms(pause_ms);
        waited_ms += pause_ms;
        TRY(patience_check(patience));
    }
    return ST_OK;
}

status_t lock_take(const char *path, int kind, const struct patience *patience, bool watches, int *fd) {
    for (;;) {
        /* Its folder may have been moved or removed under a running job. */
        if ((*fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0 && errno == ENOENT &&
            directory_create(path_parent(path).text, 0700) == ST_OK)
            *fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        if (*fd < 0)
            return fail_errno("cannot create %s", QUOTE_TEXT(path));
        status_t status = await_lock(*fd, path, kind, patience, watches);
        if (status == ST_OK && file_is_at(*fd, AT_FDCWD, path))
            return ST_OK;
        lock_release(*fd);
        *fd = -1;
        TRY(blame_file(path, status));
    }
}

void lock_release(int fd) {
    if (fd < 0)
        return;
    flock(fd, LOCK_UN);
    close(fd);
}
