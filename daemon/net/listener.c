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

static status_t bind_path(struct listener *listener) {
    const char *path = listener->path.text;
    TRY(remove_if_dead(path));
    int fd = new_socket();
    /* No client can connect before listen(), so the mode is right in time. */
    if (fd < 0 || socket_path_bind(fd, path) != 0 || lstat(path, &listener->file) != 0 ||
        chmod(path, listener->mode) != 0 || listen(fd, SOMAXCONN) != 0) {
        status_t status = fail_errno("cannot listen on %s", QUOTE_TEXT(path));
        descriptor_close(&fd);
        return status;
    }
    listener->fd = fd;
    return ST_OK;
}

static status_t use_inherited(struct listener *listener, int fd) {
    struct sockaddr_un address = {0};
    socklen_t size = sizeof address;
    int listening = 0;
    socklen_t option_size = sizeof listening;
    if (getsockname(fd, (struct sockaddr *)&address, &size) != 0 || address.sun_family != AF_UNIX ||
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &option_size) != 0 || !listening)
        return fail(ST_BAD_ARGUMENT, "systemd passed something other than a listening Unix stream socket");
    listener->fd = fd;
    listener->path = path_format("%.*s", (int)sizeof address.sun_path, address.sun_path);
    listener->is_inherited = true;
    if (stat(listener->path.text, &listener->file) != 0)
        listener->file.st_ino = 0;
    return ST_OK;
}

static bool leads_here(const struct listener *listener, const char *path) {
    struct stat found;
    return stat(path, &found) == 0 && file_is_same(&found, &listener->file);
}

/* A link of either kind has come with a copy, or is left from an earlier daemon. */
static void remove_link(void) {
    struct stat found;
    if (lstat(DIRECTORY_SOCKET, &found) == 0 &&
        (S_ISLNK(found.st_mode) || (S_ISSOCK(found.st_mode) && found.st_nlink > 1)))
        unlink(DIRECTORY_SOCKET);
}

static void make_link(struct listener *listener) {
    remove_link();
    listener->has_link =
        remove_if_dead(DIRECTORY_SOCKET) == ST_OK && symlink(listener->path.text, DIRECTORY_SOCKET) == 0;
}

static const char *shorten(const char *path) {
    struct stat here;
    struct stat parent;
    bool is_here =
        stat(".", &here) == 0 && stat(path_parent(path).text, &parent) == 0 && file_is_same(&here, &parent);
    return is_here ? strrchr(path, '/') + 1 : path;
}

status_t listener_init(struct listener *listener, const char *path, int inherited_fd, mode_t mode) {
    *listener = (struct listener){
        .fd = -1, .path = path_format("%s", path ? shorten(path) : DIRECTORY_SOCKET), .mode = mode};
    if (inherited_fd >= 0)
        TRY(use_inherited(listener, inherited_fd));
    if (!leads_here(listener, DIRECTORY_SOCKET))
        remove_link();
    if (inherited_fd < 0)
        TRY(bind_path(listener));
    if (!leads_here(listener, DIRECTORY_SOCKET))
        make_link(listener);
    return ST_OK;
}

bool listener_is_reachable(const struct listener *listener) {
    return !listener->file.st_ino ||
           leads_here(listener, listener->has_link ? DIRECTORY_SOCKET : listener->path.text);
}

status_t listener_restore(struct listener *listener) {
    if (!leads_here(listener, listener->path.text)) {
        if (listener->is_inherited)
            return fail(ST_IO, "%s is systemd's; restart phonocache.socket", QUOTE_TEXT(listener->path.text));
        if (!listener->has_link)
            remove_link();
        TRY(bind_path(listener));
    }
    if (!leads_here(listener, DIRECTORY_SOCKET))
        make_link(listener);
    return ST_OK;
}

void listener_unlink(struct listener *listener) {
    if (listener->file.st_ino && !listener->is_inherited) {
        if (listener->has_link && leads_here(listener, DIRECTORY_SOCKET))
            unlink(DIRECTORY_SOCKET);
        if (leads_here(listener, listener->path.text))
            unlink(listener->path.text);
    }
    listener->file.st_ino = 0;
}
