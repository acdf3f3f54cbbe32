/* Fetches records as they are stored: directly where it can, through the socket for the rest, and then from
 * the remote. Nothing here checks whether a record is stale. */
#pragma once

#include "direct.h"
#include "fetch.h"

/* Fills `records` and `outcomes`. On failure no record is left. */
MUST_CHECK status_t fetch_run(struct fetch *fetch);
/* The same, for a caller who may yet refuse the records, and so calls fetch_end() itself after a success. */
MUST_CHECK status_t fetch_run_uncounted(struct fetch *fetch);
/* The first step of those, after fetch_begin(). What it cannot read stays pending. */
MUST_CHECK status_t fetch_directly(struct fetch *fetch);

/* One decoded record without a system call, or NULL, which says nothing of the key. It counts no hit. */
pc_record *fetch_copy(pc_dataset *dataset, pc_query query);

/* The live table, asking the daemon for one if that is worth a try. `*direct` is NULL if there is none, and
 * otherwise for the caller to release. */
MUST_CHECK status_t dataset_table_acquire(pc_dataset *dataset, enum effort effort, struct direct **direct);
