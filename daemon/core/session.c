#include <jansson.h>
#include <stdlib.h>

#include "request.h"
#include "variant_tasks.h"

struct session {
    LIST_ENTRY(session) link;
    struct request request;
    bool greeted;
};

struct session *session_new(struct core *core, struct peer *peer) {
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return NULL;
    session->request.core = core;
    session->request.peer = peer;
    session->request.message = &session->request.frame.message;
    core->session_count++;
    LIST_INSERT_HEAD(&core->sessions, session, link);
    return session;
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
    session->greeted = true;
    return ST_OK;
}

bool session_handle(struct session *session, struct frame *frame) {
    struct request *request = &session->request;
    request->frame = *frame;
    *frame = (struct frame){0};
    status_t status = admit(session);
    if (status != ST_OK) {
        session_refuse(session, status);
        return true;
    }
    bool answered = request->message->op != OP_REPORT;
    request_restart(request);
    waiters_resume(request->core);
    return answered;
}

void session_refuse(struct session *session, status_t status) {
    session->request.reply.hang_up = true;
    request_fail(&session->request, status);
}

void session_free(struct session *session) {
    if (!session)
        return;
    struct core *core = session->request.core;
    core->session_count--;
    LIST_REMOVE(session, link);
    buffer_fini(&session->request.opened);
    request_abandon_export(&session->request);
    variant_forget_rebuilder(core, session->request.peer);
    lease_void_claimant(&session->request.claimant);
    waiters_resume(core);
    free(session);
}

bool session_any_has_open(const struct core *core, uint64_t seed) {
    const struct session *session;
    LIST_FOREACH (session, &core->sessions, link)
        if (request_has_open(&session->request, seed))
            return true;
    return false;
}

static void add_to(json_t *client, const char *field, size_t more) {
    json_t *number = json_object_get(client, field);
    json_integer_set(number, json_integer_value(number) + (json_int_t)more);
}

json_t *session_list_clients(const struct core *core) {
    json_t *list = json_array();
    json_t *by_process = json_object();
    const struct session *session;
    LIST_FOREACH (session, &core->sessions, link) {
        const struct peer *peer = session->request.peer;
        struct path name = path_format("%d %u", (int)peer->pid, peer->uid);
        json_t *client = json_object_get(by_process, name.text);
        if (!client) {
            client = json_pack("{s:i, s:I, s:i, s:i}", "pid", (int)peer->pid, "uid", (json_int_t)peer->uid,
                               "connections", 0, "leases", 0);
            json_object_set(by_process, name.text, client);
            if (json_array_append_new(list, client) != 0)
                break;
        }
        add_to(client, "connections", 1);
        add_to(client, "leases", session->request.claimant.count);
    }
    json_decref(by_process);
    return list;
}
