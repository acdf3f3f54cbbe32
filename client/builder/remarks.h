/* A producer's doubts about rows. They make a row bad, or else are gathered into one warning for each kind.
 */
#pragma once

#include <jansson.h>

#include "phonocache.h"
#include "reporter.h"

struct build;

/* Starts zeroed. */
struct remarks {
    json_t *unknown, *warnings; /* each has {"count", "key"} by what was said */
    pc_dataset *in_service;     /* the build's variant, without any draft; opened at the first doubt */
};

/* `reply` is the producer's for the row with that key, or NULL. ST_BAD_VALUE, with the cause as the failure,
 * if the row is bad. */
MUST_CHECK status_t remarks_judge(struct build *build, size_t row, struct slice key, const json_t *reply);
/* Says them, and forgets them. */
void remarks_report(struct remarks *remarks, const struct reporter *reporter);
void remarks_fini(struct remarks *remarks);
