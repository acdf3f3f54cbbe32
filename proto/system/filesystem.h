/* The filesystems that are more than one kernel's own disk. */
#pragma once

#include "bytes.h"

struct shared_filesystem {
    uint32_t magic;
    const char *name;
    /* LMDB works there, as long as one daemon on one mount writes. A lock may not keep others out. */
    bool suits_one_daemon;
};

/* That which holds `path`, or would hold it; NULL for a local one. */
const struct shared_filesystem *filesystem_if_shared(const char *path);
