/* The daemon's records lie over one version of the remote, and come before its records. So those that a later
 * commit has outdated have to go, unless they are unpublished puts. */
#pragma once

#include "tracker.h"

/* Brings the daemon's records up to this snapshot, which may be NULL, and gives what requests are to expect
 * of them. If they cannot be, that is something which the daemon will refuse. With `creates` it makes a
 * variant that is absent.
 */
MUST_CHECK status_t catch_up(struct tracker *tracker, const struct remote *remote,
                             struct remote_snapshot *snapshot, bool creates, struct base *expected);

/* For a tracker with a conflict: sees to it that each put which this remote has not got is marked. */
MUST_CHECK status_t catch_up_mark_puts(struct tracker *tracker, pc_dataset *local, const json_t *entry);
