/* For LD_PRELOAD: as on Linux 4.18, statx() gives no mount id, and there is no seal against future writes. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOUNT_ID = 0x1000, UNIQUE_MOUNT_ID = 0x4000, MOUNT_ID_OFFSET = 0x90 };

__attribute__((visibility("default"))) int statx(int dirfd, const char *path, int flags, unsigned mask,
                                                 struct statx *buf) {
    int result = (int)syscall(SYS_statx, dirfd, path, flags, mask, buf);
    buf->stx_mask &= ~(unsigned)(MOUNT_ID | UNIQUE_MOUNT_ID);
    memset((char *)buf + MOUNT_ID_OFFSET, 0, 8);
    return result;
}

__attribute__((visibility("default"))) int fcntl(int fd, int cmd, ...) {
    va_list arguments;
    va_start(arguments, cmd);
    long argument = va_arg(arguments, long);
    va_end(arguments);
    if (cmd == F_ADD_SEALS && argument & F_SEAL_FUTURE_WRITE) {
        errno = EINVAL;
        return -1;
    }
    return (int)syscall(SYS_fcntl, fd, cmd, argument);
}
