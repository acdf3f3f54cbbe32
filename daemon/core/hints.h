/* The daemon's side of a generation's hint table, and the rules that keep direct reads current:
 *
 * 1. A change retracts its keys' hints before it is acknowledged.
 * 2. A hint from a transaction older than a retraction of its key is never published.
 * 3. The table is live only while this thread holds its robust mutex, which a crash releases too. */
#pragma once

#include "hint_layout.h"

struct hints;

/* An empty table with room for `records` and more. It takes over `data_fd`, also when it fails.
 * `transaction` is the newest whose changes have been acknowledged. */
MUST_CHECK status_t hints_new(uint64_t records, uint64_t transaction, int data_fd, struct hints **hints);
/* Replaces the table with an empty one of a new size. On failure the old one stays. */
MUST_CHECK status_t hints_resize(struct hints *hints, uint64_t records, uint64_t transaction);
void hints_free(struct hints *hints);

/* What a client is sent: the data file, then the table. Neither lets it write. */
void hints_descriptors(const struct hints *hints, int fds[2]);
uint64_t hints_slot_count(const struct hints *hints);

/* `transaction` is the one that read the record, or the one that changed the key. */
void hints_publish(struct hints *hints, uint64_t key_hash, const struct hint *hint, uint64_t transaction);
void hints_retract(struct hints *hints, uint64_t key_hash, uint64_t transaction);
