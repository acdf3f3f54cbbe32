/* A variant's counters. This table feeds `status` and the copy kept on disk. */
#pragma once

#include <stdint.h>

#define COUNTERS(X) \
    X(hits) \
    X(direct_hits) \
    X(socket_hits) \
    X(misses) \
    X(stale) \
    X(corrupt) \
    X(lease_waits) \
    X(computed) \
    X(compute_micros) \
    X(writes) \
    X(deletes)

struct counters {
#define X(name) uint64_t name;
    COUNTERS(X)
#undef X
};
