/* Direct reads: a hint, a pread or a copy out of the table, and a check of the result. Any doubt sends the
 * caller to the socket. */
#pragma once

#include "dataset.h"
#include "hint_layout.h"

/* One generation's data file and hint table, as a counted reference. */
struct direct {
    _Atomic size_t references;
    uint64_t generation;
    int data_fd;
    _Atomic bool always_waits; /* its filesystem cannot tell whether a read would */
    const struct hint_table *table;
    size_t table_size;
};

/* The dataset's live table, asking the daemon for one if that is worth a try. `*direct` is NULL if there is
 * none. */
MUST_CHECK status_t direct_acquire(pc_dataset *dataset, enum effort effort, struct direct **direct);
void direct_release(struct direct *direct);

/* One fetch's reads. */
struct direct_reader {
    struct direct *direct;
    const struct identity *identity;
    /* The queries after the one being read. Once a read has to wait for the disk, the kernel is told of them
     * all. */
    const pc_query *ahead;
    size_t ahead_count;
    bool advised;
};

/* A checked record with the query's key and source, not yet decoded; or NULL. Unless `part` is PART_WHOLE, it
 * holds the head and then the `blocks`. */
pc_record *direct_read(struct direct_reader *reader, pc_query query, enum part part, struct slice blocks);
/* As that for a whole record, if the table that the dataset has now holds a copy. Makes no system call. */
pc_record *direct_read_copy(pc_dataset *dataset, pc_query query);
