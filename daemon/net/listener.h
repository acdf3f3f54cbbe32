/* The listening socket. libuv's own binding cuts long paths short and unlinks its successor's socket.
 * Relative paths start in the data directory, which is the working directory, and so they move with it. */
#pragma once

#include "files.h"

struct listener {
    int fd;
    struct path path;
    mode_t mode;
    bool is_inherited, has_link;
    struct stat file; /* st_ino is 0 if the socket has none */
};

/* Binds `path`, which is absolute or NULL, replacing a dead socket there but never a live one or another kind
 * of file. With an `inherited_fd` of 0 or more it takes that socket instead. The data directory is locked by
 * the caller, and gets a link to the socket so that clients which know only the directory find it. */
MUST_CHECK status_t listener_init(struct listener *listener, const char *path, int inherited_fd, mode_t mode);

/* False if the socket's file, or the link to it, was removed or replaced. */
bool listener_is_reachable(const struct listener *listener);
/* Puts them back. If that takes a new socket, `fd` changes, and the old one is still the caller's to close.
 */
MUST_CHECK status_t listener_restore(struct listener *listener);

/* Removes the socket file, if it is still ours. The descriptor is the server's to close. */
void listener_unlink(struct listener *listener);
