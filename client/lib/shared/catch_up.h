/* The daemon's records lie over one version of the remote, and come before its records. So those that a later
 * commit has outdated have to go, unless they are unpublished puts. */
#pragma once

#include "link.h"

static inline struct base base_of_commit(const struct commit *commit) {
    return (struct base){commit->version, larger(commit->first, commit->changed)};
}

/* Of what hub_local_entry() gives. */
static inline struct base base_of_entry(const json_t *entry) {
    return (struct base){field_number(entry, "base"), field_number(entry, "seen")};
}

/* Brings the daemon's records up to this edition, which may be NULL, and gives what requests are to expect of
 * them. If they cannot be, that is something which the daemon will refuse. With `creates` it makes a variant
 * that is absent.
 */
MUST_CHECK status_t catch_up(struct link *link, const struct remote *remote, struct edition *edition,
                             bool creates, struct base *expected);

/* For a link with a conflict: adds the keys of the puts that this remote has not got. */
MUST_CHECK status_t catch_up_list_puts(struct link *link, pc_dataset *local, const json_t *entry,
                                       pc_key_list *keys);

/* Completes and sends a REBASE from the base that `local` expects. */
MUST_CHECK status_t catch_up_rebase(pc_dataset *local, struct base to, struct message request);
