/* Requests that say on which base they expect the daemon's records: on which version of the remote, as of
 * which commit. None of these calls looks at the remote; dataset_call() does. */
#pragma once

#include "tracker.h"

static inline struct base base_of_commit(const struct commit *commit) {
    return (struct base){commit->version, larger(commit->first, commit->changed)};
}

/* Of what variant_local_entry() gives. */
static inline struct base base_of_entry(const json_t *entry) {
    return (struct base){field_number(entry, "base"), field_number(entry, "seen")};
}

bool request_reads_records(const struct message *request);
bool request_concerns_base(const struct message *request);

/* Says in a request which variant is meant, and which base is expected. */
void dataset_address(const pc_dataset *dataset, struct message *request);
/* ST_STALE if the daemon's records lie on another base. */
MUST_CHECK status_t dataset_send(pc_dataset *dataset, struct call *call);

/* ---- For a handle that tracker_local_handle() has given a fixed base ---- */

/* On another base a read gives ST_NO_DATASET, and a write ST_BUSY. */
MUST_CHECK status_t base_call(pc_dataset *local, struct call *call);
/* Completes and sends a REBASE, which creates the variant if it does not exist. */
MUST_CHECK status_t base_move(pc_dataset *local, struct base to, struct message request);
/* Marks the records that have no mark. Unless it `is_forced`, only if the daemon has kept none so far. */
MUST_CHECK status_t base_mark_all(pc_dataset *local, enum mark_kind kind, bool is_forced);
