#include "request.h"

#include <stdlib.h>

#include "catalog.h"
#include "clock.h"
#include "space.h"
#include "text.h"
#include "variant_copy.h"

static void drop_state(struct request *request) {
    if (request->state && request->free_state)
        request->free_state(request->state);
    free(request->state);
    request->state = NULL;
    buffer_fini(&request->edits);
    if (request->generation)
        catalog_unpin(request->generation);
    request->generation = NULL;
}

status_t request_reply(struct request *request, const struct message *reply) {
    struct message message = *reply;
    message.id = request->message->id;
    message.attachment = buffer_slice(&request->reply.attachment);
    message.notice = buffer_slice(&request->notice);
    request->reply.is_silent = request->is_silent;
    if (!request->is_silent && frame_encode(&request->reply.frame, &message) != ST_OK)
        buffer_fini(&request->reply.frame);
    request->peer->send(request->peer, &request->reply);
    request->reply = (struct reply){0};
    request->waits_until_ms = 0;
    if (!request->is_silent)
        buffer_fini(&request->notice);
    request->is_silent = false;
    drop_state(request);
    frame_fini(&request->frame);
    return ST_OK;
}

status_t request_fail(struct request *request, status_t status) {
    buffer_fini(&request->reply.attachment);
    if (status == ST_FULL)
        space_count_refusal(request->core);
    /* The client hears of it in the reply to its next result. */
    struct lease *lease = request->is_silent ? request->client->holder.silent_lease : NULL;
    if (lease) {
        failure_save(&lease->generation->last_fill, status);
        lease_end(lease);
    }
    request->reply.hang_up |= status == ST_PROTOCOL;
    /* A long message may have been cut inside a character. */
    struct slice text = slice_of_text(failure_text());
    while (!utf8_valid(text))
        text.size--;
    return request_reply(request, &(struct message){.status = (uint64_t)status, .error = text});
}

void request_end(void *request, status_t status) {
    if (status == ST_OK)
        request_reply(request, &(struct message){0});
    else
        request_fail(request, status);
}

void *request_state(struct request *request, size_t size, void (*fini)(void *state)) {
    request->free_state = fini;
    return request->state = calloc(1, larger(size, 1));
}

static void conclude(struct request *request, status_t status) {
    if (status != ST_OK && status != REQUEST_DEFERRED)
        request_fail(request, status);
}

static bool changes_records(const struct request *request) {
    uint64_t op = request->message->op;
    return op != OP_GET && op != OP_KEYS && op != OP_OPEN && op != OP_VERIFY && op != OP_ACQUIRE &&
           op != OP_SNAPSHOT && op != OP_EVIDENCE && op != OP_PIECE && op != OP_MARKS;
}

bool request_must_wait_for_copy(const struct request *request, const struct generation *generation) {
    return generation->variant->copying && (generation->damaged || changes_records(request));
}

static void resume(struct waiter *waiter) {
    request_restart(CONTAINER_OF(waiter, struct request, waiter));
}

status_t request_wait(struct request *request, struct waiter waiter) {
    request->waiter = waiter;
    request->waiter.resume = resume;
    waiters_add(request->core, &request->waiter);
    return ST_OK;
}

uint64_t request_deadline(struct request *request, uint64_t ms) {
    if (!request->waits_until_ms)
        request->waits_until_ms = clock_ms() + ms;
    return request->waits_until_ms;
}

/* A client gives up on a silent daemon after 30 s by default, and a worker has better things to do. */
static uint64_t copy_deadline(struct request *request, const struct variant *variant) {
    enum { RESULT_WAITS_MS = 1000, WRITE_WAITS_MS = 20000 };
    if (variant->copy_unwanted || variant->copy_purpose == COPY_TO_SALVAGE)
        return UINT64_MAX;
    return request->message->op == OP_FILL ? variant->copy_started_ms + RESULT_WAITS_MS
                                           : request_deadline(request, WRITE_WAITS_MS);
}

status_t request_retry_after_copy(struct request *request, struct variant *variant) {
    enum { LOOK_AGAIN_MS = 1000 };
    if (!variant->current || variant->copy_purpose == COPY_TO_TIDY)
        variant->copy_unwanted = true;
    uint64_t deadline = copy_deadline(request, variant);
    if (clock_ms() >= deadline)
        return request_fail(
            request,
            fail(ST_BUSY, "the records of %s are being copied to a new file, %s; try again soon",
                 QUOTE_TEXT(variant->identity.name),
                 variant->copy_purpose == COPY_TO_UNLINK ? "as theirs is linked into another directory"
                                                         : "to make room"));
    return request_wait(request,
                        (struct waiter){.key_hash = variant->identity.seed,
                                        .deadline_ms = smaller(deadline, clock_ms() + LOOK_AGAIN_MS)});
}

static bool names_key(const struct message *message, struct slice key) {
    for (size_t i = 0; i < message->keys.count; i++)
        if (slice_equal(message->keys.items[i], key))
            return true;
    return !message->keys.count;
}

/* A client that does not wait for the reply to its FILL may have told this one that the result is there. So
 * the request lets such a FILL go first, if that has been sent. */
static bool wait_for_silent_fill(struct request *request) {
    enum { STALLED_MS = 2 * MAX_WAIT_MS };
    const struct lease_holder *holder;
    LIST_FOREACH (holder, &request->core->silent_holders, in_silent_holders) {
        const struct lease *lease = holder->silent_lease;
        struct peer *sender = CONTAINER_OF(holder, const struct client, holder)->peer;
        if (sender == request->peer || holder->silent_grant >= request->silent_grants ||
            !names_key(request->message, lease->key) ||
            !request_concerns(request, lease->generation->variant) || !sender->has_input(sender))
            continue;
        uint64_t deadline = request->arrived_ms + STALLED_MS;
        return clock_ms() < deadline &&
               request_wait(request, (struct waiter){.key_hash = lease->key_hash, .deadline_ms = deadline}) ==
                   ST_OK;
    }
    return false;
}

void request_restart(struct request *request) {
    drop_state(request);
    buffer_fini(&request->reply.attachment);
    if (request->is_silent || request->message->op == OP_FILL || !wait_for_silent_fill(request))
        conclude(request, request->handler(request));
}

static void run_work(struct job *job) {
    struct request *request = CONTAINER_OF(job, struct request, job);
    failure_save(&request->result, request->work(request));
}

static void finish_work(struct job *job) {
    struct request *request = CONTAINER_OF(job, struct request, job);
    struct generation *generation = request->generation;
    struct data_directory *directory = request->core->options.directory;
    /* For a write, CORRUPT is about what the client sent. */
    if (generation && !changes_records(request) && failure_restore(&request->result) == ST_CORRUPT) {
        /* The file may only be half copied. The client asks again once it has been read afresh. */
        if (directory->displaced)
            failure_save(&request->result, data_directory_check(directory));
        else
            variant_salvage(generation);
    }
    if (generation && (generation->retired || request_must_wait_for_copy(request, generation)))
        request_restart(request);
    else
        conclude(request, request->then(request, failure_restore(&request->result)));
    waiters_resume(request->core);
}

status_t request_offload(struct request *request, status_t (*work)(struct request *request),
                         status_t (*then)(struct request *request, status_t status)) {
    request->work = work;
    request->then = then;
    request->job = (struct job){.run = run_work, .done = finish_work};
    core_submit(request->core, LANE_READ, &request->job);
    return ST_OK;
}

status_t request_offload_unless(bool quick, struct request *request,
                                status_t (*work)(struct request *request),
                                status_t (*then)(struct request *request, status_t status)) {
    return quick ? then(request, work(request)) : request_offload(request, work, then);
}

static void pass_barrier(struct change *change, status_t status) {
    (void)status;
    struct request *request = request_of_change(change);
    conclude(request, request->after_writes(request));
}

status_t request_after_writes(struct request *request, status_t (*then)(struct request *request)) {
    request->after_writes = then;
    request->change = (struct change){.done = pass_barrier};
    writer_submit(request->core->writer, &request->change);
    return ST_OK;
}

bool request_concerns(const struct request *request, const struct variant *variant) {
    const struct message *message = request->message;
    return !message->name.size || catalog_matches(variant, message->name, message->fingerprint);
}

status_t request_after_fills(struct request *request, status_t (*then)(struct request *request)) {
    const struct variant *variant;
    TAILQ_FOREACH (variant, &request->core->variants, link)
        if ((variant->current->unsynced_count || (variant->draft && variant->draft->unsynced_count)) &&
            request_concerns(request, variant))
            return request_after_writes(request, then);
    return then(request);
}
