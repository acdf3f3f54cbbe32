/* A request in progress, and what its handler may do with it. */
#pragma once

#include "clients.h"
#include "waiters.h"

struct request;

/* Returns ST_OK once it has replied or has arranged to, or passes on REQUEST_DEFERRED. Anything else is sent
 * as the reply. */
typedef status_t request_handler(struct request *request);

#define X(constant, code, name) request_handler handle_##name;
OPERATIONS(X)
#undef X

/* Unwinds a handler whose request will be run again later. */
enum { REQUEST_DEFERRED = -1 };

struct request {
    struct core *core;
    struct peer *peer;
    struct client *client;
    request_handler *handler;
    struct frame frame;
    const struct message *message;
    struct generation *generation; /* held until the reply */
    struct reply reply;            /* a handler may add an attachment and descriptors */

    struct buffer notice; /* something for the client to log */

    bool is_silent; /* it gets no reply */
    uint64_t arrived_ms;
    uint64_t silent_grants; /* the core's count when it arrived */

    struct waiter waiter;
    uint64_t waits_until_ms; /* 0 until it first waits */

    struct change change; /* for the writer: the request's own, or one that only waits its turn */
    struct buffer edits;  /* each a `struct edit` */
    status_t (*after_writes)(struct request *request);

    struct job job;
    status_t (*work)(struct request *request);
    status_t (*then)(struct request *request, status_t status);
    struct failure result;
    void *state; /* the handler's, freed with the request */
    void (*free_state)(void *state);
};

/* Each ends the request. They return ST_OK, for a handler to pass on. */
status_t request_reply(struct request *request, const struct message *reply);
status_t request_fail(struct request *request, status_t status);
/* As a `task_done`: an empty reply, or the failure. */
void request_end(void *request, status_t status);

static inline struct request *request_of_change(struct change *change) {
    return CONTAINER_OF(change, struct request, change);
}

/* Zeroed memory that lasts until the reply. `fini`, which may be NULL, is called before it is freed. */
void *request_state(struct request *request, size_t size, void (*fini)(void *state));

/* Runs `work` in the read lane, then `then`, which returns as a handler does. If the request's generation was
 * retired meanwhile, the request starts over instead. */
status_t request_offload(struct request *request, status_t (*work)(struct request *request),
                         status_t (*then)(struct request *request, status_t status));

/* As request_offload(), but work that is `quick` and does not touch the disk is done on the spot. */
status_t request_offload_unless(bool quick, struct request *request,
                                status_t (*work)(struct request *request),
                                status_t (*then)(struct request *request, status_t status));

/* Goes on with `then` once the writes that are queued now are done. */
status_t request_after_writes(struct request *request, status_t (*then)(struct request *request));

/* Goes on with `then` once the acknowledged results of the variants that the request names are committed,
 * which is usually at once. For whatever counts or lists records. */
status_t request_after_fills(struct request *request, status_t (*then)(struct request *request));

/* Whether the request is about this variant. One without a name is about all. */
bool request_concerns(const struct request *request, const struct variant *variant);

/* Runs the handler again once the waiter is woken, or its time is up. */
status_t request_wait(struct request *request, struct waiter waiter);

/* When a request that may wait for `ms` in all has to stop; counted from its first wait. */
uint64_t request_deadline(struct request *request, uint64_t ms);

bool request_must_wait_for_copy(const struct request *request, const struct generation *generation);
/* Runs the handler again once the variant's copy has ended, which a mere tidying now does early. The request
 * fails instead if it has waited too long. */
status_t request_retry_after_copy(struct request *request, struct variant *variant);

/* Drops the handler's state and runs it again. */
void request_restart(struct request *request);
