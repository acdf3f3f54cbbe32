/* For LD_PRELOAD. The FAIL_AT-th sync or rename fails with EIO, or with FAIL_BY_DYING ends the process
 * instead. Either way it creates the file FAILED_MARK. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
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

EXPORTED int fsync(int fd) {
    return fails_now() ? -1 : (int)syscall(SYS_fsync, fd);
}

EXPORTED int fdatasync(int fildes) {
    return fails_now() ? -1 : (int)syscall(SYS_fdatasync, fildes);
}

EXPORTED int rename(const char *from, const char *to) {
    return fails_now() ? -1 : (int)syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}
