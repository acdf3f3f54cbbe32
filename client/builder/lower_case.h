/* --espeak reads a row of capitals in lower case, unless it is --lenient. Where that changes any row's IDs,
 * the config says so. Other corpora have the same IDs either way, and so the same config. */
#pragma once

#include "build_state.h"

/* For each row of the manifests, those of other shards too. */
MUST_CHECK status_t lower_case_note_row(struct build *build, struct slice text);

/* Once all rows are noted. Rows without capitals join the others of their corpus, if one of the name's
 * `entries` holds those in lower case. A rebuild gives the entry that it has `replaced`, which alone counts
 * then. */
MUST_CHECK status_t lower_case_settle(struct build *build, const json_t *entries, const json_t *replaced);
