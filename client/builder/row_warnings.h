/* A producer's warnings about rows. They make a row bad, or else are gathered into one warning for each kind.
 */
#pragma once

#include "build_state.h"

/* Starts zeroed. */
struct row_warnings {
    json_t *unknown, *warnings; /* each has {"count", "key"} by what was said */
    pc_dataset *in_service;     /* the build's variant, without any draft; opened at the first warning */
};

/* `reply` is the producer's for the row with that key, or NULL. ST_BAD_VALUE, with the cause as the failure,
 * if the row is bad. */
MUST_CHECK status_t row_warnings_judge(struct row_warnings *warned, struct build *build, size_t row,
                                       struct slice key, const json_t *reply);
/* Says them, and releases them. */
void row_warnings_report(struct row_warnings *warned, const struct reporter *reporter);
