#include "socket_path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int apply(int fd, const struct sockaddr_un *address, bool binding) {
    const struct sockaddr *general = (const struct sockaddr *)address;
    return binding ? bind(fd, general, sizeof *address) : connect(fd, general, sizeof *address);
}

static int apply_to_path(int fd, const char *path, bool binding) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) < sizeof address.sun_path) {
        memcpy(address.sun_path, path, strlen(path));
        return apply(fd, &address, binding);
    }
    /* A descriptor of the directory gives it a short name. */
    const char *slash = strrchr(path, '/');
    char *parent = slash ? strndup(path, (size_t)(slash - path) + 1) : strdup(".");
    int directory = parent ? open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    free(parent);
    if (directory < 0)
        return -1;
    int length = snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", directory,
                          slash ? slash + 1 : path);
    errno = ENAMETOOLONG;
    int result = (size_t)length < sizeof address.sun_path ? apply(fd, &address, binding) : -1;
    int cause = errno;
    close(directory);
    errno = cause;
    return result;
}

int socket_path_bind(int fd, const char *path) {
    return apply_to_path(fd, path, true);
}

int socket_path_connect(int fd, const char *path) {
    return apply_to_path(fd, path, false);
}
