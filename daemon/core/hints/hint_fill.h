/* Fills a generation's hint table in the background: all of it when it is made, and after writes go quiet
 * the surroundings of their keys, since LMDB moves small records whenever it rewrites their page. */
#pragma once

#include "hint_layout.h"
#include "read_txn.h"
#include "record.h"
#include "variant.h"

/* Gives the generation a table if it lacks one, and starts to fill it. Takes over `data_fd`. */
void hint_fill_start(struct generation *generation, int data_fd);
/* Logs, once, that it can have no table. The cause is this thread's message. */
void hint_fill_warn_no_table(struct generation *generation);

void hint_fill_after_commit(struct generation *generation, const struct edit_list *lists);
void hint_fill_if_due(struct generation *generation);

/* For any thread. The hint's checksum is 0 if the record cannot have one. */
struct hint hint_of(struct read_txn *txn, const struct stored *stored, const struct record *record);

/* Publishes a hint that `transaction` read, if the generation has a table and the hint is still current. */
void hint_offer(struct generation *generation, uint64_t key_hash, const struct hint *hint,
                struct slice record, uint64_t transaction);
