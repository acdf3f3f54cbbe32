/* A build's entry in its variant's list of builds. It is opened before the first record is stored, and ended
 * with the rows that have records. */
#pragma once

#include "build_state.h"

/* Call before the first row is read. */
MUST_CHECK status_t listing_init(struct build *build);

/* Says that the build is under way, unless it is known to change nothing; or without `is_storing`, unless it
 * may yet turn out so. */
MUST_CHECK status_t listing_open(struct build *build, bool is_storing);
MUST_CHECK status_t listing_end(struct build *build);

/* For a rebuild, under the lock of builds_begin(): gives `head` the rows of its own manifests. Its pieces go
 * to `variant`. */
MUST_CHECK status_t listing_renew(struct build *build, pc_dataset *variant, json_t *head);
