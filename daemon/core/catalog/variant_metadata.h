/* A variant as JSON: its metadata on disk, and its entry in `status`. */
#pragma once

#include <jansson.h>

#include "variant.h"

/* Describes the variant of `generation`, with that as its current one. */
MUST_CHECK status_t variant_to_metadata(const struct generation *generation, struct buffer *metadata);

/* Makes the variant, with its generation, that `metadata` describes. */
MUST_CHECK status_t variant_from_metadata(struct core *core, struct slice metadata, struct variant **variant);

/* NULL without memory. */
json_t *variant_status(const struct variant *variant, uid_t asker);
