/* Keeps calls that can do without the daemon from paying a timeout again and again. While the daemon is
 * silent, one connection waits for its greeting, and those calls only glance at it. */
#pragma once

#include <stdatomic.h>

#include "channel.h"

struct outage {
    _Atomic bool active;
    _Atomic uint64_t holdoff_ms; /* grows while outages follow each other with no success between */
    _Atomic uint64_t next_look_ms;
    _Atomic(struct channel *) probe;
    struct failure cause; /* under the process lock */
};

/* Takes its cause from this thread's message. */
void outage_begin(struct outage *outage);
/* ST_UNAVAILABLE, with that cause. */
status_t outage_explain(const struct outage *outage);
/* A call has gone through. */
void outage_forget(struct outage *outage);
/* Never waits. False once the daemon is worth another try. */
bool outage_goes_on(struct outage *outage, const struct endpoint *endpoint);
void outage_fini(struct outage *outage);
