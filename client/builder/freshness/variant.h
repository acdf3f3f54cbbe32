/* Which variant a build of --exec or --espeak fills, given the files that it uses. Each function does nothing
 * for a producer that calls Python code.
 *
 * A new variant has the files' digests in its config. An existing one of the same producer serves instead if
 * its note or its config has the same digests, or if it has none and a spot check agrees: then it is adopted,
 * as those of release 0.1.0 are. A rebuild keeps the variant, and so the config, of other files. The note's
 * fields are:
 *
 *   "uses"     the digests that its records were computed with, or checked against
 *   "writes"   the named files that the command writes, as it left them
 *   "checked"  for an adopted variant, its state after the build: packs of release 0.1.0 say nothing of their
 *              files, so records that have come from elsewhere since then call for another check */
#pragma once

#include "spot_check.h"

/* Call after build_read(). `replaced` is the entry of the variant that a rebuild was asked for, or NULL. */
MUST_CHECK status_t variant_choose(struct build *build, const json_t *replaced);

/* Call after build_compute(). Learns which files the command writes. If another was edited meanwhile, it
 * drops this run's records and fails. */
MUST_CHECK status_t variant_settle(struct build *build);

/* Runs the check, or without one a single row, and adds the labels that were written meanwhile. */
MUST_CHECK status_t variant_watch(struct build *build, struct spot_check *check, json_t **touched);

/* What "checked" holds, for the caller to release. */
json_t *variant_state(const json_t *entry);
void variant_add_to_note(const struct build *build, bool finished, json_t *note);
/* Brings "checked" and "rechecked" up to date after a rebuild's swap. */
MUST_CHECK status_t variant_note_swap(struct build *build);
