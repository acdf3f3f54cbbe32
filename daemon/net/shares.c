#include "shares.h"

#include <stdlib.h>

#include "bounds.h"

#define PROCESS_BYTES (32 * MIB)
#define SMALL_FRAME (64 * KIB)

enum { PROCESS_REQUESTS = 32, LARGEST_FRAMES_IN_ALL = 4 };

struct share *shares_join(struct shares *shares, pid_t pid) {
    struct share *share;
    /* Every process outside the daemon's own namespace has the pid 0, and they are not one. */
    LIST_FOREACH (share, &shares->all, link)
        if (pid && share->pid == pid)
            break;
    if (!share && (share = calloc(1, sizeof *share))) {
        share->pid = pid;
        TAILQ_INIT(&share->deferred);
        LIST_INSERT_HEAD(&shares->all, share, link);
    }
    if (share)
        share->connections++;
    return share;
}

void shares_leave(struct share *share) {
    if (!share || --share->connections)
        return;
    LIST_REMOVE(share, link);
    free(share);
}

bool shares_allow(const struct shares *shares, const struct share *share, size_t size, size_t largest_frame) {
    if (size > SMALL_FRAME &&
        shares->bytes + size > LARGEST_FRAMES_IN_ALL * larger(largest_frame, PROCESS_BYTES))
        return false;
    return share->requests == 0 ||
           (share->requests < PROCESS_REQUESTS && share->bytes + size <= PROCESS_BYTES);
}

void shares_hold(struct shares *shares, struct share *share, size_t *held, size_t size) {
    share->requests += (size_t)(size != 0) - (size_t)(*held != 0);
    share->bytes += size - *held;
    shares->bytes += size - *held;
    *held = size;
}
