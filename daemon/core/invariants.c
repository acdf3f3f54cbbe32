#include "invariants.h"

#include <assert.h>

#include "lease.h"

#ifndef NDEBUG
static void check_in_service(const struct generation *generation, const struct variant *variant) {
    assert(generation->variant == variant && !generation->retired);
    assert(generation->id <= variant->core->last_id);
    assert(generation->references > generation->lease_count + generation->queued_changes);
    assert(!generation->hints || (generation == variant->current && !generation->damaged));
}

static void check_variant(const struct variant *variant) {
    check_in_service(variant->current, variant);
    assert(variant->on_disk || variant->pins);
    assert(variant->pins >= variant->current->lease_count + variant->current->queued_changes);
    if (variant->draft) {
        check_in_service(variant->draft, variant);
        assert(variant->draft != variant->current && variant->draft_resume);
    }
}

static void check_leases(const struct core *core) {
    size_t unsynced = 0;
    for (size_t bucket = 0; bucket < LEASE_BUCKETS; bucket++) {
        const struct lease *lease;
        LIST_FOREACH (lease, &core->leases[bucket], in_bucket) {
            assert(lease->state != LEASE_ENDED && lease->generation->lease_count);
            /* A lease has a holder until it is filled, and none outlasts its generation's service. */
            assert((lease->state == LEASE_FILLED) == (lease->holder == NULL));
            assert(!lease->holder || !lease->generation->retired);
            unsynced += lease->state == LEASE_FILLED ? lease->change.bytes : 0;
        }
    }
    assert(unsynced == core->unsynced_bytes && unsynced <= core->queued_bytes);
}

bool invariants_hold(const struct core *core) {
    size_t count = 0;
    const struct variant *variant;
    TAILQ_FOREACH (variant, &core->variants, link) {
        const struct variant *next = TAILQ_NEXT(variant, link);
        assert(!next || strcmp(variant->identity.name, next->identity.name) <= 0);
        check_variant(variant);
        count++;
    }
    assert(count == core->variant_count);
    check_leases(core);
    return true;
}
#endif
