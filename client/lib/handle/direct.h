/* Direct reads: a hint, a pread or a copy out of the table, and a check of the result. Any doubt sends the
 * caller to the socket. */
#pragma once

#include "channel.h"
#include "hint_layout.h"
#include "identity.h"
#include "record.h"

/* One generation's data file and hint table, as a counted reference. */
struct direct {
    _Atomic size_t references;
    uint64_t generation;
    uint64_t origin; /* its directory's id, plus the tracker's epoch */
    int data_fd;
    _Atomic bool always_waits; /* its filesystem cannot tell whether a read would */
    const struct hint_table *table;
    size_t table_size;
};

/* Takes over the descriptors of an OPEN's answer. NULL if they are missing, or of no use to this version. */
struct direct *direct_new(struct answer *answer);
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
    bool wants_payloads; /* though it reads heads first */
};

/* A checked record with the query's key and source, not yet decoded; or NULL. Unless `part` is PART_WHOLE, it
 * holds the head and then the `blocks`. */
pc_record *direct_read(struct direct_reader *reader, pc_query query, enum part part, struct slice blocks);
/* The first of two steps. A small record comes whole, and `*payload_at` is 0. Of a larger one comes the head.
 */
pc_record *direct_read_head(struct direct_reader *reader, pc_query query, uint64_t *payload_at);
/* The second: false unless all that arrives at `to` is the head's blocks from `first` to before `end`, as
 * they are stored. */
bool direct_read_blocks(struct direct_reader *reader, const struct record *head, uint64_t payload_at,
                        size_t first, size_t end, uint8_t *to);
/* Tells the kernel of the records that are `ahead`. */
void direct_advise(struct direct_reader *reader);

/* As direct_read() for a whole record, if the table holds a copy. `*current` is guarded by the process lock,
 * and may be NULL. Makes no system call. */
pc_record *direct_read_copy(struct direct *const *current, uint64_t origin, const struct identity *identity,
                            pc_query query);
