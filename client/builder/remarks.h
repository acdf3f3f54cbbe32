/* What a producer has said about rows that were stored all the same, gathered into one warning for each kind.
 */
#pragma once

#include <jansson.h>

#include "reporter.h"

/* Starts zeroed. Each has {"count", "key"} by what was said. */
struct remarks {
    json_t *unknown, *warnings;
};

/* `reply` is the producer's for the row with that key, or NULL. */
void remarks_add(struct remarks *remarks, const json_t *reply, struct slice key);
/* Says them, and forgets them. */
void remarks_report(struct remarks *remarks, const struct reporter *reporter);
void remarks_fini(struct remarks *remarks);
