/* LOCK and UNLOCK: a user's named locks. A lock only saves work, so it gets a second holder rather than keep
 * a thread waiting for itself, or for longer than it asked. */
#include "checksum.h"
#include "clock.h"
#include "request.h"

static uint64_t overdue_at(const struct request *request, const struct held_lock *held) {
    return held->since_ms + smaller(request->message->lease_ms, 1ULL << 48);
}

/* The holder that this request has to wait for, if any. */
static const struct held_lock *blocker(const struct request *request, const struct held_lock *wanted) {
    const struct held_lock *found = NULL;
    const struct client *client;
    LIST_FOREACH (client, &request->core->clients, link) {
        const struct held_lock *held = &client->lock;
        if (held->name_hash != wanted->name_hash || client->peer->uid != request->peer->uid)
            continue;
        if (waiters_would_deadlock(request->core, wanted->thread, held->thread))
            return NULL;
        if (wanted->since_ms < overdue_at(request, held))
            found = held;
    }
    return found;
}

status_t handle_lock(struct request *request) {
    const struct message *message = request->message;
    client_unlock(request->client);
    struct held_lock wanted = {checksum_64(message->name, 0) | 1, message->thread, clock_ms()};
    const struct held_lock *held = blocker(request, &wanted);
    uint64_t deadline = request_deadline(request, smaller(message->wait_ms, MAX_WAIT_MS));
    if (held && clock_ms() < deadline)
        return request_wait(request,
                            (struct waiter){.key_hash = wanted.name_hash,
                                            .thread = wanted.thread,
                                            .blocking_thread = held->thread,
                                            .deadline_ms = smaller(deadline, overdue_at(request, held))});
    if (!held)
        request->client->lock = wanted;
    uint8_t outcome = held ? OUTCOME_BUSY : OUTCOME_HIT;
    return request_reply(request, &(struct message){.outcomes = slice_of(&outcome, 1)});
}

/* It has no reply, so that releasing never waits. */
status_t handle_unlock(struct request *request) {
    client_unlock(request->client);
    return request_reply(request, &(struct message){0});
}
