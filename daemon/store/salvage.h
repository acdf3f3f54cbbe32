/* Copies what is readable in one environment to another. It mends damage, and gives back overwritten space.
 */
#pragma once

#include "environment.h"

/* Copies each record that is intact under `seed`. Damage in `from` is no failure: the walk goes up to it from
 * both ends. */
MUST_CHECK status_t salvage_copy(struct environment *from, struct environment *to, uint64_t seed,
                                 struct totals *totals);
