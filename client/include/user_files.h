/* Opens files that the program may have open too.
 *
 * To close any descriptor of a file ends all of the process's POSIX locks on it, and SQLite loses commits
 * without those. So a locked file stays open, and its descriptor serves the next read. */
#pragma once

/* To read from its start. Gives -1 with errno set. */
int user_file_open(const char *path);
/* Takes -1 too, and keeps errno. */
void user_file_close(int fd);
