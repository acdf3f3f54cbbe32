/* GCC 12's ThreadSanitizer does not see openat(), nor libuv closing a socket by a raw system call. It then
 * takes a file that has got the socket's number for the socket, and reports a race. So its builds open files
 * through open(). */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/types.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker chooses the name.
int __wrap_openat(int folder, const char *name, int flags, mode_t mode) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "/proc/self/fd/%d/%s", folder, name);
    return open(folder == AT_FDCWD || name[0] == '/' ? name : path, flags, mode);
}
