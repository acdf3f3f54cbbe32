/* All of an environment's records at one moment, joined in a file without a name. A client reads that at its
 * own pace, so no transaction waits for it. */
#pragma once

#include "environment.h"

struct dump {
    struct environment *environment;
    uint64_t seed;
    bool (*is_unwanted)(const struct dump *dump); /* ends it with ST_INTERRUPTED */
    int fd, read_only_fd;                         /* start them at -1 */
    uint64_t count;
};

/* ST_BAD_VALUE names a record that fails its checksum. */
MUST_CHECK status_t dump_write(struct dump *dump);
/* Frees the space, whoever still holds a descriptor. */
void dump_remove(struct dump *dump);
