#include "socket_path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "files.h"

static int bind_or_connect(int fd, const char *path, bool binds) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const size_t room = sizeof address.sun_path;
    SCOPED_FD directory = -1;
    if ((size_t)snprintf(address.sun_path, room, "%s", path) >= room) {
        /* A descriptor of the directory gives it a short name. */
        if ((directory = open(path_parent(path).text, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
            return -1;
        const char *slash = strrchr(path, '/');
        if ((size_t)snprintf(address.sun_path, room, "/proc/self/fd/%d/%s", directory,
                             slash ? slash + 1 : path) >= room) {
            errno = ENAMETOOLONG;
            return -1;
        }
    }
    const struct sockaddr *general = (const struct sockaddr *)&address;
    return binds ? bind(fd, general, sizeof address) : connect(fd, general, sizeof address);
}

int socket_path_bind(int fd, const char *path) {
    return bind_or_connect(fd, path, true);
}

int socket_path_connect(int fd, const char *path) {
    return bind_or_connect(fd, path, false);
}
