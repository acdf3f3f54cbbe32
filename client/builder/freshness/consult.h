/* The requests for a worker that calls Python code. That of --python follows what its function depends on, so
 * it is also asked which variant to fill and which records are stale.
 *
 * Before it introduces itself it gets the producer's `setup`. A row is {"keys", "source", "arguments"}, where
 * the keys are its own and its twins'. A variant is {"name", "fingerprint", "entry"}.
 *
 *   {"choose": [rows], "name", "config", "replaces"}   gets {"config", "entry", "has_inputs"}
 *   {"stale": [rows], "variant"}                       gets {"stale": [their numbers]}
 *   {"compute": [rows], "variant"}                     gets a reply for each, as in worker.h. Without a
 *                                                      variant the values are only looked at. */
#pragma once

#include "build.h"
#include "pool.h"

/* Call after build_read(). `replaced` is the status of the variant that a rebuild was asked for, or NULL. */
MUST_CHECK status_t consult_choose(struct build *build, const json_t *replaced);
/* Makes those of the turn's unchanged rows whose files or variables have changed wanted again, and drops
 * their records. */
MUST_CHECK status_t consult_drop_stale(struct build *build);
/* Appends the request line that computes a batch, for any producer. */
MUST_CHECK status_t consult_append_request(struct build *build, const struct task *tasks, size_t count,
                                           bool will_store, struct buffer *out);
/* Call after a rebuild's swap. */
MUST_CHECK status_t consult_note_swap(struct build *build);
