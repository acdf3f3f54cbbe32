/* The keys that were computed on this node and are not yet published. They wait in a file, so they outlive
 * the workers that computed them. A process of its own publishes them: `phonocache push --background`. */
#pragma once

#include "link.h"

/* Queues the keys of these joined records. It never waits for the remote, and never fails: `push` finds what
 * is lost. */
void outbox_add(struct link *link, struct slice records);
/* Starts the publisher if keys are left from an earlier job. */
void outbox_resume(struct link *link);
bool outbox_has_keys(const char *folder);
