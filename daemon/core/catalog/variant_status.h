/* A variant's entry in `status`. */
#pragma once

#include <jansson.h>

#include "variant.h"

/* NULL without memory. */
json_t *variant_status(const struct variant *variant, uid_t asker);
