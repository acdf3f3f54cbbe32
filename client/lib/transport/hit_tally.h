/* Direct hits happen out of the daemon's sight, and are reported to it in batches. */
#pragma once

#include "identity.h"
#include "phonocache.h"
#include "process.h"

struct hit_tally {
    struct resource resource;
    pc_cache *cache;
    const struct identity *identity; /* complete by the first hit */
    bool inspects;                   /* the handle's reads are no use of the variant */
    _Atomic uint64_t unreported;
    _Atomic uint64_t reported_ms;
    _Atomic bool in_use; /* by pc_report_hits(), in another thread perhaps */
};

void hit_tally_init(struct hit_tally *tally, pc_cache *cache, const struct identity *identity);
/* Reports what is left, and whether this was the process's last handle on the variant. */
void hit_tally_fini(struct hit_tally *tally);
void hit_tally_add(struct hit_tally *tally, size_t hits);
