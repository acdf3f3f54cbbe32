/* Makes a `struct function` of --exec, --espeak or --ipa, for the chooser and the check of following.h. Each
 * function does nothing for a producer that calls Python code. */
#pragma once

#include "build_state.h"

/* Call after build_read(). Opens the variant, and gives the build its checker. `replaced` is the entry of the
 * variant that a rebuild was asked for, or NULL. */
MUST_CHECK status_t variant_choose(struct build *build, const json_t *replaced);
/* Call after build_skip_unchanged(). No row is added without a file that is gone, so ST_MISS asks for another
 * choice. */
MUST_CHECK status_t variant_confirm(struct build *build);

/* Adds to the evidence what the command has been seen to read. Call before its records are committed. */
MUST_CHECK status_t variant_store_reads(struct build *build);
/* Call after build_compute(). If a file was edited meanwhile, it drops this run's records and fails. */
MUST_CHECK status_t variant_settle(struct build *build);
