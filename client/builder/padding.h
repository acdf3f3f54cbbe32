/* What a build does once a worker has found that padding changes a value.
 *
 * Each record's trace says how its batch was made, and the variant's evidence says how batches have to be
 * made. So a build that is killed leaves nothing that the next one would keep, or publish. */
#pragma once

#include "build_state.h"

/* Whether a worker's reply asks for batches with less padding than the build makes. */
bool padding_is_found(const struct build *build, const json_t *reply);
/* Makes that the rule from now on, for the workers and the variant. */
MUST_CHECK status_t padding_forbid(struct build *build, const json_t *reply);
/* Call when no row is under way. Drops the records that break the rule, and makes their rows wanted. */
MUST_CHECK status_t padding_drop(struct build *build);
