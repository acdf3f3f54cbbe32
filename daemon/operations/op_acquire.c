/* ACQUIRE: a read in which each miss comes with the lease to compute it. */
#include "access.h"
#include "clock.h"
#include "lookup.h"
#include "space.h"

static bool is_being_written(const struct lease_subject *subject) {
    const struct change *change;
    LIST_FOREACH (change, &subject->generation->direct_writes, among_writes)
        for (size_t i = 0; i < change->edits.count; i++)
            if (change->edits.edits[i].kind != EDIT_UNMARK &&
                slice_equal(change->edits.edits[i].key, subject->key))
                return true;
    return false;
}

static uint64_t overdue_at(const struct request *request, const struct lease *lease) {
    return lease->holder->progress_ms + smaller(request->message->lease_ms, 1ULL << 48);
}

/* The lease that this request has to wait for, if any. One held for too long no longer counts. */
static struct lease *blocker(const struct request *request, const struct lease_subject *subject,
                             uint64_t now) {
    struct lease *lease = lease_find_blocking(subject);
    if (!lease || lease->state != LEASE_HELD || !request->message->lease_ms ||
        now < overdue_at(request, lease))
        return lease;
    lease->state = LEASE_OVERDUE;
    return NULL;
}

/* Leaves the request waiting if it has nothing to do but wait. */
static bool wait_if_blocked(struct request *request, uint64_t now) {
    const struct message *message = request->message;
    struct lease *first = NULL;
    for (size_t i = message->keys.count; i-- > 0;) {
        struct lease_subject subject = lookup_subject(request, i);
        if (!(first = blocker(request, &subject, now)))
            return false;
    }
    if (!first)
        return false;
    if (first->state == LEASE_HELD &&
        waiters_would_deadlock(request->core, message->thread, first->holder->thread)) {
        first->state = LEASE_OVERDUE;
        return false;
    }
    bool is_first_wait = !request->waits_until_ms && message->round == 0;
    request->generation->variant->counters.lease_waits += is_first_wait;
    uint64_t deadline = request_deadline(request, smaller(message->wait_ms, MAX_WAIT_MS));
    if (clock_ms() >= deadline)
        return false;
    request_wait(request, (struct waiter){
                              .key_hash = first->key_hash,
                              .thread = message->thread,
                              .blocking_thread = first->holder->thread,
                              .deadline_ms = message->lease_ms && first->state == LEASE_HELD
                                                 ? smaller(deadline, overdue_at(request, first))
                                                 : deadline,
                          });
    return true;
}

static status_t take_leases(struct request *request, uint64_t now) {
    struct lookup *lookup = request->state;
    request->client->holder.thread = request->message->thread;
    for (size_t i = 0; i < lookup->count; i++) {
        struct lease_subject subject = lookup_subject(request, i);
        struct lookup_item *item = &lookup->items[i];
        struct record pending;
        if (item->pending && record_locate(item->pending->edit.record, &pending) &&
            lookup_accepts(request, i, &pending))
            continue;
        item->busy = blocker(request, &subject, now) || request->client->holder.count >= MAX_BATCH;
        /* A write on its way would void the lease, so there is none to give. */
        if (item->busy || is_being_written(&subject))
            continue;
        if (!(item->probe = lease_new(&subject, &request->client->holder)))
            return fail_memory();
        lease_retain(item->probe);
    }
    return ST_OK;
}

/* Whether the one lease of this request can do without a reply to its FILL: nothing is in sight that the
 * reply would report or wait for, and there is no older record that a direct read could find meanwhile. */
static bool may_fill_silently(const struct request *request) {
    const struct lookup *lookup = request->state;
    const struct generation *generation = request->generation;
    return lookup->count == 1 && lookup->outcomes[0] == OUTCOME_MISS && lookup->items[0].probe &&
           request->client->holder.count == 1 && generation->last_fill.code == ST_OK &&
           !generation->variant->copying && request->core->unsynced_bytes < MAX_UNSYNCED_BYTES &&
           space_is_ample(request->core);
}

static status_t grant_misses(struct request *request, status_t status) {
    TRY(status);
    struct lookup *lookup = request->state;
    request->client->holder.progress_ms = clock_ms();
    for (size_t i = 0; i < lookup->answered; i++) {
        struct lease *probe = lookup->items[i].probe;
        if (!probe || lookup->outcomes[i] == OUTCOME_HIT)
            continue;
        /* An ended probe means that someone has written the key since, so the client should ask again. */
        if (probe->state == LEASE_PROBING)
            probe->state = LEASE_HELD;
        else
            lookup->outcomes[i] = OUTCOME_BUSY;
    }
    if (may_fill_silently(request))
        lease_allow_silence(lookup->items[0].probe);
    return lookup_reply(request);
}

status_t handle_acquire(struct request *request) {
    TRY(access_to_store(request));
    TRY(lookup_prepare(request));
    uint64_t now = clock_ms();
    if (wait_if_blocked(request, now))
        return ST_OK;
    TRY(take_leases(request, now));
    return lookup_start(request, grant_misses);
}
