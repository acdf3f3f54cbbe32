#include "patience.h"

#include <poll.h>

#include "clock.h"

enum { SLICE_MS = 100 };

static _Thread_local const _Atomic bool *thread_stop;

void patience_renew(struct patience *patience) {
    patience->deadline_ms = clock_ms() + patience->limit_ms;
}

void patience_bind_thread(const _Atomic bool *stop) {
    thread_stop = stop;
}

bool patience_is_bound(void) {
    return thread_stop != NULL;
}

status_t patience_check(const struct patience *patience) {
    bool stops =
        thread_stop ? *thread_stop : patience->interrupted && patience->interrupted(patience->context);
    return stops ? fail(ST_INTERRUPTED, "interrupted") : ST_OK;
}

status_t patience_poll(const struct patience *patience, int fd, short events) {
    for (;;) {
        /* The last look comes after the deadline, in case it was this process that stood still. */
        uint64_t now = clock_ms();
        uint64_t left = now < patience->deadline_ms ? patience->deadline_ms - now : 0;
        if (poll(&(struct pollfd){.fd = fd, .events = events}, 1, (int)smaller(left, SLICE_MS)) > 0)
            return ST_OK;
        TRY(patience_check(patience));
        if (left == 0)
            return fail(ST_UNAVAILABLE, "no answer within %g s", (double)patience->limit_ms / 1000);
    }
}

status_t patience_pause(const struct patience *patience, uint64_t ms) {
    uint64_t now = clock_ms();
    if (now >= patience->deadline_ms)
        return ST_UNAVAILABLE;
    clock_sleep_ms(smaller(smaller(ms, SLICE_MS), patience->deadline_ms - now));
    return patience_check(patience);
}
