/* A variant's tolerance stands in its config, so that it counts in the fingerprint and travels with the
 * records. */
#pragma once

#include <jansson.h>

#include "bytes.h"

#define TOLERANCE_KEY "$tolerance"

/* From canonical JSON; 0 if the config has none. */
MUST_CHECK status_t tolerance_read(struct slice config, double *tolerance);

/* Fails unless one who asks for a tolerance, or with 0 for any, may use a variant that has `found`. */
MUST_CHECK status_t tolerance_check(double asked, double found);
/* Puts one into a config, unless it is 0. A config that is no object is replaced. */
MUST_CHECK status_t tolerance_add(json_t **config, double tolerance);
