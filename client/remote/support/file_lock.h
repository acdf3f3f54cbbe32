/* Turns among the processes of one user on one node. */
#pragma once

#include "patience.h"

/* Creates the file and its folder if need be, and waits for its flock(). With `watches`, ST_BUSY once the
 * file has not changed for as long as the patience allows. Without `patience`, ST_BUSY at once. */
MUST_CHECK status_t lock_take(const char *path, int kind, const struct patience *patience, bool watches,
                              int *fd);
/* Also closes it. A forked child may have a copy of the descriptor, which closing alone would leave the lock
 * to. */
void lock_release(int fd);

static inline void scoped_unlock(const int *fd) {
    lock_release(*fd);
}

#define SCOPED_FILE_LOCK SCOPED(scoped_unlock) int
