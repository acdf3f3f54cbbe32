/* .npz and .pt files, which phonocache._loader reads in a Python process of its own. */
#pragma once

#include "sink.h"
#include "worker.h"

/* Starts zeroed. */
struct python_loader {
    struct worker worker;
};

bool python_loader_takes(const char *name);
/* Takes or skips one file. Fails if there is no Python for it. */
MUST_CHECK status_t python_loader_read(struct python_loader *loader, struct sink *sink, const char *path,
                                       struct slice key);
void python_loader_fini(struct python_loader *loader);
