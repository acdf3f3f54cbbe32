/* The listening socket. libuv's own binding cuts long paths short and unlinks its successor's socket. */
#pragma once

#include <sys/stat.h>

#include "files.h"

struct listener {
    int fd;
    struct path path;
    struct path link;  /* in the data directory, if the socket is elsewhere */
    struct stat bound; /* st_ino is 0 unless the socket file is ours to remove */
};

/* Binds `path`, replacing a dead socket there but never a live one or another kind of file. With an
 * `inherited_fd` of 0 or more it takes that socket instead. `directory` is locked by the caller, and gets
 * a link to the socket so that clients which know only the directory find it. */
MUST_CHECK status_t listener_init(struct listener *listener, const char *directory, const char *path,
                                  int inherited_fd, mode_t mode);

/* Removes the socket file, if it is still ours. The descriptor is the server's to close. */
void listener_unlink(struct listener *listener);
