#include "object.h"

#include <sys/random.h>
#include <unistd.h>

#include "checksum.h"
#include "clock.h"

uint64_t object_new_tag(void) {
    uint64_t parts[3] = {0, clock_ns(CLOCK_REALTIME), (uint64_t)getpid()};
    parts[2] += (uint64_t)getrandom(parts, sizeof *parts, 0);
    return checksum_64(slice_of(parts, sizeof parts), 0) >> 1 | 1;
}

int object_compare_tags(const void *first, const void *second) {
    return (*(const uint64_t *)first > *(const uint64_t *)second) -
           (*(const uint64_t *)first < *(const uint64_t *)second);
}
