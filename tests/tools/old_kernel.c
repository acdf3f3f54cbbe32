/* For LD_PRELOAD: statx() gives no mount id, as before Linux 5.8. */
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
