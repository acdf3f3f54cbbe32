/* Direct reads: a hint, a pread, and a check of the copy. Any doubt sends the caller to the socket. */
#pragma once

#include "dataset.h"
#include "hint_layout.h"

/* One generation's data file and hint table, as a counted reference. */
struct direct {
    _Atomic size_t references;
    uint64_t generation;
    int data_fd;
    const struct hint_table *table;
    size_t table_size;
};

/* The dataset's live table, asking the daemon for one if that is worth a try. `*direct` is NULL if there is
 * none. */
MUST_CHECK status_t direct_acquire(pc_dataset *dataset, enum effort effort, struct direct **direct);
void direct_release(struct direct *direct);

/* A checked record with the query's key and source, not yet decoded; or NULL. Unless `part` is PART_WHOLE, it
 * holds the head and then the `blocks`. */
pc_record *direct_read(const struct direct *direct, const struct identity *identity, pc_query query,
                       enum part part, struct slice blocks);
