/* A variant's entry in `status`. */
#pragma once

#include <jansson.h>

#include "variant.h"

/* NULL without memory. */
json_t *variant_status(const struct variant *variant, uid_t asker);
/* The same, with what DESCRIBE adds. */
json_t *variant_description(const struct variant *variant, uid_t asker);
