/* Copies what is readable in one environment to another. It mends damage, and gives back overwritten space.
 */
#pragma once

#include "environment.h"

struct salvage_order {
    struct environment *from, *to;
    uint64_t seed;
    uint64_t leaves_free;         /* on the disk, or it ends with ST_FULL */
    const _Atomic bool *unwanted; /* ends the copy with ST_INTERRUPTED */
    struct totals totals;         /* of `to`, afterwards */
};

/* Copies each record that is intact and current, and the marks. Damage in `from` is no failure. */
MUST_CHECK status_t salvage_copy(struct salvage_order *order);
