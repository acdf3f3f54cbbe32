/* Holds a build's rows against those of the variant's builds, which may have the same keys. */
#pragma once

#include "build_state.h"

/* Before the variant is chosen: finds out whether the rows are of a corpus that has a variant of its own. */
MUST_CHECK status_t conflicts_recall_corpus(struct build *build);

/* Call before wanted rows are computed. Fails if one would take the record of another build's row. While the
 * build `may_move`, ST_MISS says that the rows are another corpus, which `build->corpus` now names. */
MUST_CHECK status_t conflicts_check(struct build *build);
