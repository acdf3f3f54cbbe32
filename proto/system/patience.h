/* How long a call waits, and how the caller cuts it short. */
#pragma once

#include "bytes.h"

struct patience {
    uint64_t limit_ms; /* of silence */
    uint64_t deadline_ms;
    bool (*interrupted)(void *context);
    void *context;
};

/* For the library's own threads, which must not call the caller's hook: this flag alone cuts their waits
 * short. */
void patience_bind_thread(const _Atomic bool *stop);
bool patience_is_bound(void);
/* ST_INTERRUPTED if the caller wants that. */
MUST_CHECK status_t patience_check(const struct patience *patience);

/* Starts the limit afresh, as when bytes have moved. */
void patience_renew(struct patience *patience);

/* Waits until `fd` is ready for `events`. ST_UNAVAILABLE at the deadline. */
MUST_CHECK status_t patience_poll(const struct patience *patience, int fd, short events);

/* Sleeps before another try. At the deadline it gives ST_UNAVAILABLE and leaves the last message as it is. */
MUST_CHECK status_t patience_pause(const struct patience *patience, uint64_t ms);
