/* For LD_PRELOAD into the daemon.
 *
 * FAIL_AT: that sync or rename fails with EIO, or with FAIL_BY_DYING ends the process instead. Either way it
 * creates the file FAILED_MARK.
 * SYNC_WATCHER: each sync, and each write that is its own sync, is told to this socket as a descriptor, an
 * offset and a size, and waits until the watcher hangs up. FILESYSTEM_MAGIC: statfs() reports this type. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/vfs.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

static bool fails_now(void) {
    static atomic_long calls;
    const char *at = getenv("FAIL_AT");
    const char *mark = getenv("FAILED_MARK");
    if (!at || !mark || atomic_fetch_add(&calls, 1) + 1 != strtol(at, NULL, 10))
        return false;
    close(creat(mark, 0600));
    if (getenv("FAIL_BY_DYING"))
        _exit(9);
    errno = EIO;
    return true;
}

static void tell_watcher(int fd, off_t offset, size_t size) {
    const char *path = getenv("SYNC_WATCHER");
    int watcher = path ? socket(AF_UNIX, SOCK_SEQPACKET, 0) : -1;
    if (watcher < 0)
        return;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    long event[] = {fd, offset, (long)size};
    if (connect(watcher, (struct sockaddr *)&address, sizeof address) == 0 &&
        send(watcher, event, sizeof event, 0) > 0)
        recv(watcher, event, 1, 0);
    close(watcher);
}

static int sync_with(long call, int fd) {
    tell_watcher(fd, 0, 0);
    return fails_now() ? -1 : (int)syscall(call, fd);
}

EXPORTED int fsync(int fd) {
    return sync_with(SYS_fsync, fd);
}

EXPORTED int fdatasync(int fildes) {
    return sync_with(SYS_fdatasync, fildes);
}

EXPORTED ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset) {
    ssize_t written = syscall(SYS_pwrite64, fd, buf, n, offset);
    if (written > 0 && fcntl(fd, F_GETFL) & O_DSYNC)
        tell_watcher(fd, offset, (size_t)written);
    return written;
}

EXPORTED int renameat(int oldfd, const char *old, int newfd, const char *new) {
    return fails_now() ? -1 : (int)syscall(SYS_renameat2, oldfd, old, newfd, new, 0);
}

EXPORTED int statfs(const char *file, struct statfs *buf) {
    int result = (int)syscall(SYS_statfs, file, buf);
    const char *magic = getenv("FILESYSTEM_MAGIC");
    if (magic)
        buf->f_type = strtol(magic, NULL, 0);
    return result;
}
