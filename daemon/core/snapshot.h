/* A copy of a generation's records in a file without a name, made in the copy lane. Waiters on the variant's
 * seed are woken once it is written. */
#pragma once

#include "snapshot_file.h"
#include "variant.h"

struct snapshot {
    struct job job;
    struct core *core;
    struct generation *generation;
    struct snapshot_file file;
    struct failure result;
    bool written;
    _Atomic bool abandoned;
};

/* NULL without memory. */
struct snapshot *snapshot_begin(struct generation *generation);

/* Frees it once its job allows that. Accepts NULL. */
void snapshot_abandon(struct snapshot *snapshot);
