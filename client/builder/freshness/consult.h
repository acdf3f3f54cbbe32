/* The worker of --python follows what its function depends on, so it is asked which variant to fill and which
 * records are stale. Each function does nothing for another producer.
 *
 * A row is {"keys", "source", "arguments", "has_audio"}, where the keys are its own and its twins'.
 *
 *   {"$choose": {"name", "config", "rows", "replaces"}}   gets {"config", "entry", "has_inputs"}
 *   {"$stale": [rows]}                                    gets {"stale": [their numbers]}
 *   {"$row": a row with "name", "fingerprint", "entry"}   gets the row's value, as in worker.h */
#pragma once

#include "build.h"

/* Call after build_read(). `replaced` is the status of the variant that a rebuild was asked for, or NULL. */
MUST_CHECK status_t consult_choose(struct build *build, const json_t *replaced);
/* Makes the unchanged rows whose files or variables have changed wanted again, and drops their records. */
MUST_CHECK status_t consult_drop_stale(struct build *build);
/* Appends the request line that computes a row, for any producer. */
MUST_CHECK status_t consult_append_request(struct build *build, size_t row, struct buffer *out);
/* Call after a rebuild's swap. */
MUST_CHECK status_t consult_note_swap(struct build *build);
