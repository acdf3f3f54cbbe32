/* .npz and .pt files, which phonocache._import_worker reads in a Python process of its own. */
#pragma once

#include "formats.h"
#include "worker.h"

bool python_loader_takes(const char *name);
/* Takes or skips one file. Fails if there is no Python for it. `worker` starts zeroed, and the caller stops
 * it. */
MUST_CHECK status_t python_loader_read(struct worker *worker, struct sink *sink, const char *path,
                                       struct slice key);
