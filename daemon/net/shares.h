/* Each client process's share of the daemon, so that one which floods or never reads holds up only itself. */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "bytes.h"

struct share {
    LIST_ENTRY(share) link;
    TAILQ_HEAD(, connection) deferred; /* until it allows their next request */
    pid_t pid;
    size_t connections;
    size_t requests; /* begun, and not yet answered in full */
    size_t bytes;    /* in those and their replies */
};

struct shares {
    LIST_HEAD(, share) all;
    size_t bytes;
};

/* NULL without memory. */
struct share *shares_join(struct shares *shares, pid_t pid);
void shares_leave(struct share *share);

/* Whether a request of this size may begin now. One at a time is always within a process's own share. */
bool shares_allow(const struct shares *shares, const struct share *share, size_t size, size_t largest_frame);

/* Changes what one connection holds; 0 is for no request in progress. */
void shares_hold(struct shares *shares, struct share *share, size_t *held, size_t size);
