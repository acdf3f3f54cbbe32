#include "session.h"

#include <stdlib.h>

#include "request.h"

struct session {
    struct client client;
    struct request request;
    bool greeted;
};

struct session *session_new(struct core *core, struct peer *peer) {
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return NULL;
    client_init(&session->client, core, peer);
    session->request.core = core;
    session->request.peer = peer;
    session->request.client = &session->client;
    session->request.message = &session->request.frame.message;
    return session;
}

static status_t refuse_unknown(struct request *request) {
    return fail(ST_UNSUPPORTED,
                "this daemon, version " PHONOCACHE_VERSION ", has no operation %ju; upgrade it",
                (uintmax_t)request->message->op);
}

static request_handler *handler_for(uint64_t operation) {
    switch (operation) {
#define X(constant, code, name) \
    case OP_##constant: \
        return handle_##name;
        OPERATIONS(X)
#undef X
    default:
        return refuse_unknown;
    }
}

static status_t admit(struct session *session) {
    struct request *request = &session->request;
    TRY(frame_decode(&request->frame));
    if (session->greeted)
        return ST_OK;
    if (request->core->options.private && request->peer->uid != request->core->uid)
        return fail(ST_DENIED, "this daemon is private to uid %u; use a directory of your own",
                    request->core->uid);
    if (request->message->op != OP_HELLO || request->message->version == 0)
        return fail(ST_PROTOCOL, "the first request must be HELLO, with a version");
    /* A later client finds out from the reply, and may still send STOP. */
    if (request->message->version < PROTOCOL_VERSION)
        return fail(ST_UNSUPPORTED, "the daemon is of a later release, " PHONOCACHE_VERSION
                                    "; upgrade phonocache for this program");
    session->greeted = true;
    return ST_OK;
}

void session_handle(struct session *session, struct frame *frame) {
    struct request *request = &session->request;
    request->frame = *frame;
    *frame = (struct frame){0};
    status_t status = admit(session);
    if (status != ST_OK) {
        session_refuse(session, status);
        return;
    }
    uint64_t op = request->message->op;
    request->is_silent = op == OP_REPORT || op == OP_UNLOCK || (op == OP_FILL && request->message->no_reply);
    request->arrived_ms = clock_ms();
    request->silent_grants = request->core->silent_grants;
    request->handler = handler_for(request->message->op);
    request_restart(request);
    waiters_resume(request->core);
}

void session_refuse(struct session *session, status_t status) {
    session->request.reply.hang_up = true;
    request_fail(&session->request, status);
}

void session_free(struct session *session) {
    if (!session)
        return;
    client_fini(&session->client);
    waiters_resume(session->client.core);
    free(session);
}
