/* A variant's numbered commits. Whoever creates the next number has made the change, and numbers are never
 * deleted. */
#pragma once

#include "remote_snapshot.h"

/* Each gives a reference for the caller to release. */
MUST_CHECK status_t log_read(const struct remote *remote, uint64_t number, struct remote_snapshot **snapshot);
/* `known` may be NULL, and is what comes back if there is no later one. */
MUST_CHECK status_t log_read_newest(const struct remote *remote, struct remote_snapshot *known,
                                    struct remote_snapshot **snapshot);
MUST_CHECK status_t log_newest_number(const struct remote *remote, uint64_t *number);
/* Exchanges `snapshot` for the last one of this version, or of the first version if the log has no such. */
MUST_CHECK status_t log_go_back(const struct remote *remote, uint64_t version,
                                struct remote_snapshot **snapshot);
uint64_t log_number_of(const struct listed *listed);

/* Calls `visit` with each commit of this one's version that has outdated records, the newest first, down to
 * the number `after`. */
MUST_CHECK status_t log_visit_changes(const struct remote *remote, const struct commit *newest,
                                      uint64_t after,
                                      status_t (*visit)(void *context, const struct commit *commit),
                                      void *context);

/* The newest that this node has seen, for when the remote is down. ST_MISS if there is none. */
MUST_CHECK status_t log_recall(const struct remote *remote, struct remote_snapshot **snapshot);
/* For a remote that was deleted on purpose. */
void log_forget(const char *folder);
void log_remember(const struct remote *remote, const struct remote_snapshot *snapshot);

/* The commit after `base` that changes nothing, or with `replaces` that starts an empty version. It borrows
 * the evidence. */
struct commit log_next(const struct commit *base, bool replaces);
/* ST_BUSY, after a pause, if another writer has taken its number. */
MUST_CHECK status_t log_append(const struct remote *remote, const struct commit *commit, unsigned attempt);
/* Makes sure that this user may write, that the store can keep writers apart, and that it lists the variant.
 */
MUST_CHECK status_t log_begin_writing(const struct remote *remote);
