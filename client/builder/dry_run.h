/* `build --dry-run`: counts what would be computed, and why. */
#pragma once

#include "build.h"

/* Takes the place of computing, for all rounds. The wanted rows then count as stored. */
MUST_CHECK status_t dry_run(struct build *build);
