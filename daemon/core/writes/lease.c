#include "lease.h"

#include <stdlib.h>

#include "catalog.h"
#include "hints.h"
#include "waiters.h"

static struct lease_bucket *bucket_of(const struct generation *generation, uint64_t key_hash) {
    return &generation->variant->core->leases[key_hash % LEASE_BUCKETS];
}

static bool is_on_key(const struct lease *lease, const struct lease_subject *subject) {
    return lease->key_hash == subject->key_hash && lease->generation == subject->generation &&
           slice_equal(lease->key, subject->key);
}

static bool is_on(const struct lease *lease, const struct lease_subject *subject) {
    return is_on_key(lease, subject) && slice_equal(lease->source, subject->source);
}

struct lease *lease_new(const struct lease_subject *subject, struct lease_holder *holder) {
    struct lease *lease = calloc(1, sizeof *lease + subject->key.size + subject->source.size);
    if (!lease)
        return NULL;
    lease->references = 1;
    lease->generation = catalog_pin(subject->generation);
    lease->generation->lease_count++;
    lease->holder = holder;
    lease->key_hash = subject->key_hash;
    lease->key = slice_of(lease->names, subject->key.size);
    lease->source = slice_of(lease->names + subject->key.size, subject->source.size);
    slice_copy(slice_copy(lease->names, subject->key), subject->source);
    LIST_INSERT_HEAD(bucket_of(lease->generation, lease->key_hash), lease, in_bucket);
    LIST_INSERT_HEAD(&holder->leases, lease, in_holder);
    holder->count++;
    return lease;
}

struct lease *lease_retain(struct lease *lease) {
    lease->references++;
    return lease;
}

void lease_release(struct lease *lease) {
    if (!lease || --lease->references)
        return;
    catalog_unpin(lease->generation);
    free((void *)lease->edit.record.data);
    free(lease);
}

struct lease *lease_find_blocking(const struct lease_subject *subject) {
    struct lease *lease;
    LIST_FOREACH (lease, bucket_of(subject->generation, subject->key_hash), in_bucket)
        if (lease->state <= LEASE_HELD && is_on(lease, subject))
            break;
    return lease;
}

struct lease *lease_find_filled(const struct lease_subject *subject) {
    struct lease *lease;
    LIST_FOREACH (lease, bucket_of(subject->generation, subject->key_hash), in_bucket)
        if (lease->state == LEASE_FILLED && is_on_key(lease, subject))
            break;
    return lease;
}

bool lease_hides_hint(const struct generation *generation, uint64_t key_hash) {
    struct lease *lease;
    LIST_FOREACH (lease, bucket_of(generation, key_hash), in_bucket)
        if (lease->state == LEASE_FILLED && lease->key_hash == key_hash)
            return true;
    return false;
}

void lease_allow_silence(struct lease *lease) {
    for (const struct lease *older = lease; (older = LIST_NEXT(older, in_bucket));)
        if (older->key_hash == lease->key_hash)
            return;
    struct core *core = lease->generation->variant->core;
    lease->holder->silent_lease = lease;
    lease->holder->silent_grant = core->silent_grants++;
    LIST_INSERT_HEAD(&core->silent_holders, lease->holder, in_silent_holders);
}

static void leave_holder(struct lease *lease) {
    if (lease->holder->silent_lease == lease) {
        lease->holder->silent_lease = NULL;
        LIST_REMOVE(lease->holder, in_silent_holders);
    }
    LIST_REMOVE(lease, in_holder);
    lease->holder->count--;
    lease->holder = NULL;
    waiters_wake(lease->generation->variant->core, lease->key_hash);
}

static void leave_table(struct lease *lease) {
    LIST_REMOVE(lease, in_bucket);
    lease->state = LEASE_ENDED;
    lease->generation->lease_count--;
    lease_release(lease);
}

void lease_end(struct lease *lease) {
    if (!lease->holder)
        return;
    leave_holder(lease);
    leave_table(lease);
}

static void end_matching(const struct lease_subject *subject,
                         bool (*matches)(const struct lease *, const struct lease_subject *)) {
    for (struct lease *lease = LIST_FIRST(bucket_of(subject->generation, subject->key_hash)), *next; lease;
         lease = next) {
        next = LIST_NEXT(lease, in_bucket);
        if (matches(lease, subject))
            lease_end(lease);
    }
}

void lease_void_key(struct generation *generation, struct slice key) {
    if (generation->lease_count)
        end_matching(&(struct lease_subject){generation,
                                             identity_hash_key(&generation->variant->identity, key), key,
                                             NO_SLICE},
                     is_on_key);
}

static bool is_in_generation(const struct lease *lease, const struct lease_subject *subject) {
    return lease->generation == subject->generation;
}

void lease_void_generation(struct generation *generation) {
    for (uint64_t bucket = 0; bucket < LEASE_BUCKETS && generation->lease_count; bucket++)
        end_matching(&(struct lease_subject){.generation = generation, .key_hash = bucket}, is_in_generation);
}

void lease_move_generation(struct generation *from, struct generation *to) {
    for (uint64_t bucket = 0; bucket < LEASE_BUCKETS && from->lease_count; bucket++) {
        struct lease *lease;
        LIST_FOREACH (lease, bucket_of(from, bucket), in_bucket) {
            if (lease->generation != from || (lease->state != LEASE_HELD && lease->state != LEASE_OVERDUE))
                continue;
            from->lease_count--;
            generation_release(from);
            lease->generation = generation_retain(to);
            to->lease_count++;
        }
    }
}

void lease_void_holder(struct lease_holder *holder) {
    for (struct lease *lease = LIST_FIRST(&holder->leases), *next; lease; lease = next) {
        next = LIST_NEXT(lease, in_holder);
        lease_end(lease);
    }
}

static void committed(struct change *change, status_t status) {
    struct lease *lease = CONTAINER_OF(change, struct lease, change);
    struct core *core = lease->generation->variant->core;
    core->unsynced_bytes -= change->bytes;
    lease->generation->unsynced_count--;
    if (status != ST_OK || lease->generation->last_fill.code != ST_OK)
        failure_save(&lease->generation->last_fill, status);
    leave_table(lease);
}

status_t lease_fill(const struct lease_subject *subject, const struct lease_holder *holder,
                    struct slice record, bool has_remote) {
    struct generation *generation = subject->generation;
    struct lease_bucket *bucket = bucket_of(generation, subject->key_hash);
    struct lease *lease;
    LIST_FOREACH (lease, bucket, in_bucket)
        if (lease->holder == holder && is_on(lease, subject))
            break;
    if (!lease)
        return ST_MISS;
    uint8_t *copy = malloc(record.size);
    if (!copy)
        return fail_memory();
    slice_copy(copy, record);
    /* Leases lie newest first. An older one is for an older source, whose slow result must not replace this.
     */
    for (struct lease *older = LIST_NEXT(lease, in_bucket), *next; older; older = next) {
        next = LIST_NEXT(older, in_bucket);
        if (is_on_key(older, subject))
            lease_end(older);
    }
    leave_holder(lease);
    lease->state = LEASE_FILLED;
    LIST_REMOVE(lease, in_bucket);
    LIST_INSERT_HEAD(bucket, lease, in_bucket);
    /* The first result wins, where an overdue lease was granted again. */
    end_matching(subject, is_on);

    /* The client is acknowledged before the commit, so rule 1 of the hints applies now. */
    if (generation->hints)
        hints_retract(generation->hints, lease->key_hash, generation->totals.transaction);
    lease->edit = (struct edit){.key = lease->key, .record = slice_of(copy, record.size)};
    lease->change = (struct change){.generation = generation,
                                    .edits = {&lease->edit, .count = 1},
                                    .bytes = sizeof *lease + record.size,
                                    .unhurried = true,
                                    .done = committed};
    struct core *core = generation->variant->core;
    lease->edit.mark = has_remote ? mark_new(MARK_RESULT, core_new_id(core)) : 0;
    variant_prepare_marks(generation, has_remote, &lease->change.edits);
    core->unsynced_bytes += lease->change.bytes;
    generation->unsynced_count++;
    writer_submit(core->writer, &lease->change);
    return ST_OK;
}
