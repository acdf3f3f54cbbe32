/* Unix sockets at paths of any length: sun_path alone holds 107 bytes. */
#pragma once

/* The socket's name inside a data directory. */
#define DIRECTORY_SOCKET "phonocache.sock"
/* The daemon of a directory holds this file's flock(). */
#define DIRECTORY_LOCK_FILE "phonocache.lock"
/* Where the variants are. HELLO gives its device and inode, by which a client knows the directory. */
#define DIRECTORY_DATA "phonocache.data"
/* The file that makes a directory one. */
#define DIRECTORY_FORMAT_FILE "phonocache.format"

/* How a daemon says that it lost the race for a directory. The client that started it then waits for the
 * winner. */
#define DIRECTORY_TAKEN "another phonocached serves"

/* As bind(2) and connect(2): 0, or -1 with errno set. */
int socket_path_bind(int fd, const char *path);
int socket_path_connect(int fd, const char *path);
