#pragma once

#include <stdint.h>
#include <time.h>

static inline uint64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Monotonic time, for deadlines. */
static inline uint64_t clock_ms(void) {
    return clock_ns(CLOCK_MONOTONIC) / 1000000;
}

/* As clock_ms(), a few milliseconds less exact and several times cheaper. */
static inline uint64_t clock_coarse_ms(void) {
    return clock_ns(CLOCK_MONOTONIC_COARSE) / 1000000;
}

/* Unix time. */
static inline uint64_t clock_wall_micros(void) {
    return clock_ns(CLOCK_REALTIME) / 1000;
}

/* At least 1, and small enough to add to a clock. */
static inline uint64_t milliseconds(double seconds) {
    return seconds > 1e9 ? 1000000000000 : (uint64_t)(seconds * 1000) + (seconds < 0.001);
}

static inline void clock_sleep_ms(uint64_t ms) {
    struct timespec pause = {(time_t)(ms / 1000), (long)(ms % 1000) * 1000000};
    nanosleep(&pause, NULL);
}
