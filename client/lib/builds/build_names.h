/* Which of a name's variants is meant, by its builds. */
#pragma once

#include "dataset.h"

/* For a name with several variants. ST_AMBIGUOUS, without a message, unless they have equal settings. */
MUST_CHECK status_t names_choose(pc_dataset *dataset, enum effort effort, struct buffer *config);

/* The variant with the handle's settings, function and corpus that was built last. */
struct latest {
    uint64_t fingerprint, started;
    bool is_own;
};

/* ST_MISS if none has a finished build. */
MUST_CHECK status_t names_find_latest(pc_dataset *dataset, struct latest *latest);

/* ST_AMBIGUOUS if the handle has found its variant by name, and builds_left_behind() finds a build in
 * another. */
MUST_CHECK status_t names_check_left_behind(pc_dataset *dataset, const json_t *heads);
