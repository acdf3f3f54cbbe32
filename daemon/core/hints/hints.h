/* The daemon's side of a generation's hint table, and the rules that keep direct reads current:
 *
 * 1. A change retracts its keys' hints before it is acknowledged.
 * 2. A hint from a transaction older than a retraction of its key is never published.
 * 3. The table is live only while this thread holds its robust mutex, which a crash releases too. */
#pragma once

#include "environment.h"
#include "hint_layout.h"

struct hints;

/* The largest record that a table holds a copy of. */
enum { HINT_MAX_COPY = 4096 };

/* An empty table with room for the records of `totals` and more. It takes over `data_fd`, also when it fails.
 * `totals` are those of the newest transaction whose changes have been acknowledged. */
MUST_CHECK status_t hints_new(const struct totals *totals, int data_fd, struct hints **hints);
/* Whether a generation is so small, in all and in each record, that its table gets room for copies. */
bool hints_suit_copies(const struct totals *totals);
bool hints_have_copies(const struct hints *hints);
bool hints_outgrown(const struct hints *hints, const struct totals *totals);
/* Replaces the table with an empty one of a new size. On failure the old one stays. */
MUST_CHECK status_t hints_resize(struct hints *hints, const struct totals *totals);
void hints_free(struct hints *hints);

/* What a client is sent: the data file, then the table. Neither lets it write. */
void hints_descriptors(const struct hints *hints, int fds[2]);
uint64_t hints_slot_count(const struct hints *hints);

/* Lets the memory reads of a batch's searches overlap. */
void hints_prefetch(const struct hints *hints, uint64_t key_hash);
/* The copy of a key's current record, or of another key's; empty if there is none. It lasts until the table
 * is resized or freed. */
struct slice hints_find_copy(const struct hints *hints, uint64_t key_hash);

/* `transaction` is the one that read the record, or the one that changed the key. `record` is its checked
 * bytes, if the table may keep a copy. */
void hints_publish(struct hints *hints, uint64_t key_hash, struct hint hint, struct slice record,
                   uint64_t transaction);
void hints_retract(struct hints *hints, uint64_t key_hash, uint64_t transaction);
