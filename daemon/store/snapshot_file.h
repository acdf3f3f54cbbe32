/* All of an environment's records at one moment, joined in a file without a name. A client reads that at its
 * own pace, so no transaction waits for it. */
#pragma once

#include "environment.h"

struct snapshot_file {
    struct environment *environment;
    uint64_t seed;
    bool (*is_unwanted)(const struct snapshot_file *file); /* ends it with ST_INTERRUPTED */
    int fd, read_only_fd;                                  /* start them at -1 */
    uint64_t count;
    unsigned format; /* the highest among its records */
};

/* ST_BAD_VALUE names a record that fails its checksum. */
MUST_CHECK status_t snapshot_file_write(struct snapshot_file *file);
/* Frees the space, whoever still holds a descriptor. */
void snapshot_file_remove(struct snapshot_file *file);
