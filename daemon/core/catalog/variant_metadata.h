/* A variant as JSON: its description on disk, and its entry in `status`. */
#pragma once

#include <jansson.h>

#include "variant.h"

/* Describes the variant of `generation`, with that as its current one. */
MUST_CHECK status_t variant_describe(const struct generation *generation, struct buffer *description);

/* Makes the variant, with its generation, that `description` describes. */
MUST_CHECK status_t variant_from_description(struct core *core, struct slice description,
                                             struct variant **variant);

/* NULL without memory. */
json_t *variant_status(const struct variant *variant, uid_t asker);
