/* Which of a name's variants is meant, by its builds. */
#pragma once

#include <jansson.h>

#include "dataset.h"

/* For a name with several variants. ST_AMBIGUOUS, without a message, unless they have equal settings. */
MUST_CHECK status_t variant_choose_by_builds(pc_dataset *dataset, enum effort effort, struct buffer *config);

/* ST_AMBIGUOUS if the handle has found its variant by name, and builds_left_behind() finds a build in
 * another. */
MUST_CHECK status_t variant_check_left_behind(pc_dataset *dataset, const json_t *heads);
