/* A request in progress, and what its handler may do with it. */
#pragma once

#include "lease.h"
#include "waiters.h"

struct request {
    struct core *core;
    struct peer *peer;
    struct frame frame;
    const struct message *message;
    struct generation *generation; /* held until the reply */
    struct reply reply;            /* a handler may add an attachment and descriptors */

    struct buffer notice; /* something for the client to log */

    struct claimant claimant; /* the connection's, which outlasts the request */
    struct buffer opened;     /* likewise: the seeds of the variants that it has used */
    struct export *export;    /* likewise; see op_snapshot.c */
    struct waiter waiter;
    uint64_t waits_until_ms; /* 0 until it first waits */

    struct change barrier;
    status_t (*after_writes)(struct request *request);

    struct job job;
    status_t (*work)(struct request *request);
    status_t (*then)(struct request *request, status_t status);
    struct failure result;
    void *state; /* the handler's, freed with the request */
    void (*free_state)(void *state);
};

/* A handler returns ST_OK once it has replied or has arranged to. Anything else is sent as the reply. */
#define X(constant, code, handler) MUST_CHECK status_t handle_##handler(struct request *request);
OPERATIONS(X)
#undef X

/* Each ends the request. They return ST_OK, for a handler to pass on. */
status_t request_reply(struct request *request, const struct message *reply);
status_t request_fail(struct request *request, status_t status);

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

/* Goes on with `then` once the leases' results that were acknowledged are committed, which is usually at
 * once. For whatever counts or lists records. */
static inline status_t request_after_fills(struct request *request,
                                           status_t (*then)(struct request *request)) {
    return request->core->unsynced_bytes ? request_after_writes(request, then) : then(request);
}

/* Refuses another user's remembered file digests. */
MUST_CHECK status_t request_check_name(const struct request *request);

/* Each sets request->generation to that of the variant which the request names. */
MUST_CHECK status_t request_open_to_read(struct request *request);
/* Creates the variant if the request has its config. */
MUST_CHECK status_t request_open_to_store(struct request *request);
MUST_CHECK status_t request_open_to_change(struct request *request);

MUST_CHECK status_t request_check_keys(const struct request *request);

/* Keeps the variant from being evicted while this connection lasts. */
void request_note_open(struct request *request, const struct variant *variant);
bool request_has_open(const struct request *request, uint64_t seed);
/* For the status: each client process, with its connections and leases. NULL without memory. */
struct json_t *session_list_clients(const struct core *core);
bool session_any_has_open(const struct core *core, uint64_t seed);

/* Runs the handler again once the variant's copy has ended, which a compaction now does early. */
status_t request_retry_after_copy(struct request *request, struct variant *variant);

/* Drops the handler's state and runs it again. */
void request_restart(struct request *request);
/* Ends the connection's snapshot, if it has one. */
void request_abandon_export(struct request *request);
