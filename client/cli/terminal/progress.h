/* Progress on stderr: a bar on a terminal, and otherwise a plain line now and then. */
#pragma once

#include "bytes.h"

struct progress {
    const char *activity;
    uint64_t total; /* 0 if unknown */
    uint64_t done, bytes;
    uint64_t started_ms, shown_ms;
};

void progress_init(struct progress *progress, const char *activity, uint64_t total);
/* Cheap enough for every row. */
void progress_show(struct progress *progress);
