#include "listener.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "socket_path.h"
#include "text.h"

static int new_socket(void) {
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static status_t remove_if_dead(const char *path) {
    struct stat found;
    if (lstat(path, &found) != 0)
        return ST_OK;
    if (!S_ISSOCK(found.st_mode))
        return fail(ST_BAD_ARGUMENT, "%s exists and is not a socket; move it, or choose another --socket",
                    QUOTE_TEXT(path));
    int probe = new_socket();
    bool dead = socket_path_connect(probe, path) != 0 && errno == ECONNREFUSED;
    close(probe);
    if (!dead)
        return fail(ST_BAD_ARGUMENT, "%s is in use by another process; stop it, or choose another --socket",
                    QUOTE_TEXT(path));
    return unlink(path) == 0 ? ST_OK : fail_errno("cannot remove the dead socket %s", QUOTE_TEXT(path));
}

static status_t bind_path(struct listener *listener, mode_t mode) {
    const char *path = listener->path.text;
    TRY(remove_if_dead(path));
    listener->fd = new_socket();
    /* No client can connect before listen(), so the mode is right in time. */
    if (listener->fd < 0 || socket_path_bind(listener->fd, path) != 0 || lstat(path, &listener->bound) != 0 ||
        chmod(path, mode) != 0 || listen(listener->fd, SOMAXCONN) != 0)
        return fail_errno("cannot listen on %s", QUOTE_TEXT(path));
    return ST_OK;
}

static status_t adopt(struct listener *listener, int fd) {
    struct sockaddr_un address = {0};
    socklen_t size = sizeof address;
    int listening = 0;
    socklen_t option_size = sizeof listening;
    if (getsockname(fd, (struct sockaddr *)&address, &size) != 0 || address.sun_family != AF_UNIX ||
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &option_size) != 0 || !listening)
        return fail(ST_BAD_ARGUMENT, "systemd passed something other than a listening Unix stream socket");
    listener->fd = fd;
    listener->path = path_format("%.*s", (int)sizeof address.sun_path, address.sun_path);
    return ST_OK;
}

status_t listener_init(struct listener *listener, const char *directory, const char *path, int inherited_fd,
                       mode_t mode) {
    *listener = (struct listener){.fd = -1};
    struct path usual = path_format("%s/" DIRECTORY_SOCKET, directory);
    struct stat found;
    if (lstat(usual.text, &found) == 0 && S_ISLNK(found.st_mode))
        unlink(usual.text);
    TRY(path_absolute(path ? path : usual.text, &listener->path));
    TRY(inherited_fd >= 0 ? adopt(listener, inherited_fd) : bind_path(listener, mode));
    /* This leaves the usual path alone if it is the very socket that was just bound. */
    if (strcmp(listener->path.text, usual.text) != 0 && remove_if_dead(usual.text) == ST_OK &&
        symlink(listener->path.text, usual.text) == 0)
        listener->link = usual;
    return ST_OK;
}

void listener_unlink(struct listener *listener) {
    struct stat found;
    if (listener->bound.st_ino && lstat(listener->path.text, &found) == 0 &&
        found.st_ino == listener->bound.st_ino && found.st_dev == listener->bound.st_dev) {
        unlink(listener->path.text);
        if (listener->link.text[0])
            unlink(listener->link.text);
    }
    listener->bound.st_ino = 0;
}
