/* Which hint table a dataset reads through, as its generations and its daemons come and go. */
#pragma once

#include "dataset.h"
#include "direct.h"
#include "link.h"

/* A table from another place is of a directory that the path no longer names, or of records that this job no
 * longer expects. */
static inline uint64_t dataset_epoch(const pc_dataset *dataset) {
    const struct link *link = dataset->link;
    return link ? link->epoch : 0;
}

static inline uint64_t dataset_place(const pc_dataset *dataset) {
    return place_glance(&dataset->cache->place, &dataset->cache->endpoint) + dataset_epoch(dataset);
}

/* The live table, asking the daemon for one if that is worth a try. `*direct` is NULL if there is none, and
 * otherwise for the caller to release. */
MUST_CHECK status_t dataset_table_acquire(pc_dataset *dataset, enum effort effort, struct direct **direct);
