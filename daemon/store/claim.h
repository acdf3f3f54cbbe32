/* Keeps a second daemon out where flock() cannot: on FUSE or a cluster's filesystem, each mount may have
 * locks of its own.
 *
 * Each daemon makes a claim, a file of its own in the directory, and then looks at the others. Of two that
 * start together at least one sees the other, and leaves. A claim is void if its maker is known to be gone,
 * or has not renewed it for half a minute. Between two daemons on a local disk the lock decides, so they
 * renew nothing. */
#pragma once

#include "bytes.h"

struct claim {
    int folder;
    char name[48]; /* empty if there is none */
    bool is_shared;
};

/* `folder` is the working directory, and has been locked. ST_BUSY names a daemon whose claim holds. */
MUST_CHECK status_t claim_make(struct claim *claim, int folder, bool is_shared);
/* To be called every second. */
void claim_renew(const struct claim *claim);
/* False once another daemon has taken it for void. */
bool claim_holds(const struct claim *claim);
void claim_withdraw(struct claim *claim);
