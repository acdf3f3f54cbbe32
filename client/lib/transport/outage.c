#include "outage.h"

#include <errno.h>
#include <poll.h>

#include "clock.h"

enum { FIRST_HOLDOFF_MS = 500, MAX_HOLDOFF_MS = 60000 };

status_t outage_explain(const struct outage *outage) {
    process_lock();
    failure_restore(&outage->cause);
    process_unlock();
    return ST_UNAVAILABLE;
}

void outage_begin(struct outage *outage) {
    process_lock();
    failure_save(&outage->cause, ST_UNAVAILABLE);
    process_unlock();
    if (atomic_exchange(&outage->active, true))
        return;
    uint64_t holdoff = outage->holdoff_ms;
    outage->next_look_ms = clock_ms() + holdoff;
    outage->holdoff_ms = smaller(larger(4 * holdoff, FIRST_HOLDOFF_MS), MAX_HOLDOFF_MS);
}

void outage_forget(struct outage *outage) {
    if (outage->holdoff_ms) {
        outage->holdoff_ms = 0;
        outage->active = false;
    }
}

bool outage_goes_on(struct outage *outage, const struct endpoint *endpoint) {
    if (!outage->active)
        return false;
    if (clock_ms() < outage->next_look_ms)
        return true;
    struct channel *probe = atomic_exchange(&outage->probe, NULL);
    if (probe && probe->fd < 0) {
        channel_free(probe);
        probe = NULL;
    }
    /* A full backlog is a frozen daemon's. With none at all, an ordinary call fails fast or starts one. */
    if (!probe && channel_new(endpoint, &probe) != ST_OK) {
        bool frozen = errno == EAGAIN;
        outage->active = frozen;
        return frozen;
    }
    if (poll(&(struct pollfd){.fd = probe->fd, .events = POLLIN}, 1, 0) <= 0) {
        channel_free(atomic_exchange(&outage->probe, probe));
        return true;
    }
    channel_free(probe);
    outage->active = false;
    return false;
}

void outage_fini(struct outage *outage) {
    channel_free(outage->probe);
}
