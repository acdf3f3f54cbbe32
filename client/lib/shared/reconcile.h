/* Keeps the daemon from serving what the team has replaced. Its records come before the remote's, so those
 * that a later commit has outdated have to go. */
#pragma once

#include "link.h"

#define CONFLICT_TEXT \
    "this node's records are older than the remote's version, but were never pushed or are another user's, " \
    "so they " \
    "are kept and not used; drop them with `phonocache flush`, or publish them with `phonocache push " \
    "--replace`"

/* It may put a later edition in the place of `*newest`. */
MUST_CHECK status_t reconcile(struct link *link, const struct remote *remote, struct edition **newest);

/* Whoever changes slate.base holds this lock. */
MUST_CHECK status_t reconcile_lock(const struct remote *remote, int *lock);
void reconcile_set_base(const struct remote *remote, uint64_t version);
/* For slate.pushed, of an entry in the daemon's status. */
uint64_t reconcile_digest(const json_t *entry);
