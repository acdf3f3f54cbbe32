/* Holds a build's rows against those of the variant's builds, which may have the same keys. */
#pragma once

#include "build.h"

/* Before the variant is chosen: finds out whether the rows are of a corpus that has a variant of its own. */
MUST_CHECK status_t rivals_recall_corpus(struct build *build);

/* Call before wanted rows are computed. Fails if one would take the record of another build's row. While the
 * build `may_move`, ST_MISS says that the rows are another corpus, which `build->corpus` now names. */
MUST_CHECK status_t rivals_check(struct build *build);

/* A row whose file cannot be read keeps its record. It counts as unchanged if nothing else about it has
 * changed, and is otherwise rejected; without `may_keep`, always. */
MUST_CHECK status_t rivals_settle_lacking(struct build *build, bool may_keep);

/* A build, other than that of the old records, that has the key from this source. */
MUST_CHECK status_t rivals_find_source(struct build *build, struct slice key, uint64_t source,
                                       struct holder *holder);
