/* A variant's metadata: the JSON that is kept on disk beside its generations. */
#pragma once

#include <jansson.h>

#include "variant.h"

/* Describes the variant, with `generation` as its current one. */
MUST_CHECK status_t variant_to_metadata(const struct variant *variant, const struct generation *generation,
                                        struct buffer *metadata);

/* Makes the variant, with its generation, that `metadata` describes. */
MUST_CHECK status_t variant_from_metadata(struct core *core, struct slice metadata, struct variant **result);

/* The fields that its status has too. NULL without memory. */
json_t *variant_common_fields(const struct variant *variant, const struct generation *generation);
