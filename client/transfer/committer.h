/* Commits batches in the background, so that reading the next ones overlaps with the daemon's syncs. Those on
 * their way at one time may be stored in any order. */
#pragma once

#include <pthread.h>

#include "bytes.h"
#include "phonocache.h"

struct commit {
    pc_batch *batch;
    pthread_t thread;
    bool running;
    struct failure result;
};

/* Starts zeroed but for the first two fields. */
struct committer {
    pc_dataset *dataset;
    bool discards; /* records are checked, and then dropped */
    struct commit commits[3];
    size_t filling;
};

/* ST_BAD_VALUE with `*refused` set concerns this entry alone. */
MUST_CHECK status_t committer_add(struct committer *committer, struct slice entry, bool *refused);
/* Returns once all that was added is stored. */
MUST_CHECK status_t committer_finish(struct committer *committer);
void committer_fini(struct committer *committer);
