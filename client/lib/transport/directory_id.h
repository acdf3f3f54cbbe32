/* Which directory a cache's path names now. It may have been moved or replaced since a connection was made,
 * and a copy of a directory has a link to the original's socket. */
#pragma once

#include "clock.h"
#include "endpoint.h"

/* A digest of a directory's device and inode. A cache that was given a socket has the id 0. */
uint64_t directory_id_from(uint64_t device, uint64_t inode);
/* 0 also if the path names no cache. */
uint64_t directory_id_of(const struct endpoint *endpoint);

/* Whether a daemon holds the directory's lock. */
bool directory_is_taken(const struct endpoint *endpoint);

/* The last directory that the path has named. While it names none, as between two `mv`, a job keeps its
 * daemon.
 */
struct directory_id_watch {
    _Atomic uint64_t directory_id, looked_ms;
};

uint64_t directory_id_look(struct directory_id_watch *watch, const struct endpoint *endpoint);

/* For direct reads, which cannot afford a system call each: it looks once in a tick of the kernel's clock. */
static inline uint64_t directory_id_glance(struct directory_id_watch *watch,
                                           const struct endpoint *endpoint) {
    return !endpoint->directory || watch->looked_ms == clock_coarse_ms() ? watch->directory_id
                                                                         : directory_id_look(watch, endpoint);
}
