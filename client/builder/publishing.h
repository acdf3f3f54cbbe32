/* A build's dealings with the remote. Each function does nothing without one. */
#pragma once

#include "build_state.h"

/* Call once the variant is chosen. From then on the remote's records count as stored. */
MUST_CHECK status_t publishing_join(struct build *build);
/* If the remote's variant was begun on another foundation, spot-checks its records of the witnesses. ST_MISS
 * as in build_skip_unchanged(). */
MUST_CHECK status_t publishing_compare(struct build *build);
/* The same once rows are stored, which it drops if they differ. */
MUST_CHECK status_t publishing_confirm(struct build *build);
/* A recipe stays on its node, and needs a variant there even if the remote had every row. */
MUST_CHECK status_t publishing_make_variant(struct build *build);
/* Publishes the records of the build's rows, and with `is_whole` the loss of those that it has dropped. */
MUST_CHECK status_t publishing_publish(struct build *build, bool is_whole);
/* As pc_rebuild_commit(). */
MUST_CHECK status_t publishing_swap(struct build *build, const char *note, const json_t *evidence);
