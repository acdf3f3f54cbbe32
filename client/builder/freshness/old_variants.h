/* Gives evidence to the variants that releases 0.1.0 and 0.2.0 built with --exec, --espeak or --ipa. */
#pragma once

#include "build_state.h"

/* Takes the entries of variants_list(). `serves` says that the build has opened one which has all its rows,
 * but takes no evidence: a file is gone, or it is another user's. */
MUST_CHECK status_t old_variants_migrate(struct build *build, const json_t *entries, bool *serves);

/* Call after a build. Records without a trace that arrive later get a spot check of their own. */
MUST_CHECK status_t old_variants_note_state(struct build *build);
