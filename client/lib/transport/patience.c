#include "patience.h"

#include <poll.h>

#include "clock.h"

enum { SLICE_MS = 100 };

void patience_renew(struct patience *patience) {
    patience->deadline_ms = clock_ms() + patience->limit_ms;
}

static status_t check_interrupt(const struct patience *patience) {
    return patience->interrupted && patience->interrupted(patience->context)
               ? fail(ST_INTERRUPTED, "interrupted")
               : ST_OK;
}

status_t patience_poll(const struct patience *patience, int fd, short events) {
    for (;;) {
        /* The last look comes after the deadline, in case it was this process that stood still. */
        uint64_t now = clock_ms();
        uint64_t left = now < patience->deadline_ms ? patience->deadline_ms - now : 0;
        if (poll(&(struct pollfd){.fd = fd, .events = events}, 1, (int)smaller(left, SLICE_MS)) > 0)
            return ST_OK;
        TRY(check_interrupt(patience));
        if (left == 0)
            return fail(ST_UNAVAILABLE, "no answer within %g s", (double)patience->limit_ms / 1000);
    }
}

status_t patience_pause(const struct patience *patience, uint64_t ms) {
    uint64_t now = clock_ms();
    if (now >= patience->deadline_ms)
        return ST_UNAVAILABLE;
    clock_sleep_ms(smaller(smaller(ms, SLICE_MS), patience->deadline_ms - now));
    return check_interrupt(patience);
}
