/* Which hint table a dataset reads through, as its generations and its daemons come and go. */
#pragma once

#include "dataset.h"
#include "direct.h"

/* The live table, asking the daemon for one if that is worth a try. `*direct` is NULL if there is none, and
 * otherwise for the caller to release. */
MUST_CHECK status_t dataset_table_acquire(pc_dataset *dataset, enum effort effort, struct direct **direct);
