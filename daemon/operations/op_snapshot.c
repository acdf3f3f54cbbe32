/* SNAPSHOT: a copy of all records at one moment, which lasts as long as the connection. The client asks until
 * it is ready, and so can tell a long copy from a frozen daemon. */
#include "access.h"
#include "clock.h"
#include "snapshot.h"

/* Each takes as much disk as its variant. */
enum { MAX_SNAPSHOTS = 4 };

static status_t wait_or_say_so(struct request *request) {
    uint64_t deadline = request_deadline(request, smaller(request->message->wait_ms, MAX_WAIT_MS));
    if (clock_ms() >= deadline)
        return request_reply(request, &(struct message){0});
    return request_wait(request, (struct waiter){.key_hash = request->generation->variant->identity.seed,
                                                 .deadline_ms = deadline});
}

/* It is of another variant, or was cut short by a swap. */
static bool is_useless(const struct snapshot *snapshot, const struct variant *wanted) {
    return snapshot->file.seed != wanted->identity.seed ||
           (snapshot->written && snapshot->result.code != ST_OK && snapshot->generation->retired);
}

static status_t serve(struct request *request) {
    TRY(access_to_read(request));
    struct client *client = request->client;
    if (client->snapshot && is_useless(client->snapshot, request->generation->variant)) {
        snapshot_abandon(client->snapshot);
        client->snapshot = NULL;
    }
    if (!request->generation->variant->on_disk)
        return fail(ST_NO_DATASET, "nothing is stored in it");
    if (!client->snapshot && request->core->snapshot_count < MAX_SNAPSHOTS &&
        !(client->snapshot = snapshot_begin(request->generation)))
        return fail_memory();
    const struct snapshot *snapshot = client->snapshot;
    if (!snapshot || !snapshot->written)
        return wait_or_say_so(request);
    TRY(failure_restore(&snapshot->result));
    request->reply.fds[request->reply.fd_count++] = snapshot->file.read_only_fd;
    return request_reply(
        request,
        &(struct message){.direct = true, .count = snapshot->file.count, .format = snapshot->file.format});
}

status_t handle_snapshot(struct request *request) {
    return request->client->snapshot ? serve(request) : request_after_fills(request, serve);
}
