/* Operations on the daemon itself. */
#include <unistd.h>

#include "canonical.h"
#include "catalog.h"
#include "clock.h"
#include "handlers.h"
#include "log.h"
#include "space.h"
#include "text.h"
#include "variant_json.h"

status_t handle_hello(struct request *request) {
    return request_reply(request, &(struct message){
                                      .version = smaller(request->message->version, PROTOCOL_VERSION),
                                      .software = slice_of_text(PHONOCACHE_VERSION),
                                      .pid = (uint64_t)getpid(),
                                      .max_value = request->core->options.max_value_size,
                                  });
}

/* JSON strings are UTF-8, and a path need not be. */
static json_t *path_string(const char *path) {
    if (utf8_valid(slice_of_text(path)))
        return json_string(path);
    struct buffer printable = {0};
    text_append_printable(&printable, slice_of_text(path));
    json_t *string = json_string(buffer_text(&printable));
    buffer_fini(&printable);
    return string;
}

static status_t send_status(struct request *request) {
    struct core *core = request->core;
    json_t *datasets = json_array();
    struct variant *variant;
    TAILQ_FOREACH (variant, &core->variants, link)
        if (variant_is_listed(variant))
            json_array_append_new(datasets, variant_status(variant));
    json_t *status = json_pack(
        "{s:i, s:s, s:o, s:o, s:b, s:I, s:I, s:I, s:I, s:I, s:I, s:o, s:o}", "pid", (int)getpid(), "version",
        PHONOCACHE_VERSION, "socket", path_string(core->options.socket), "dir",
        path_string(core->options.directory->root.text), "private", core->options.private, "uptime_seconds",
        (json_int_t)((clock_ms() - core->started_ms) / 1000), "connections", (json_int_t)core->client_count,
        "unreadable", (json_int_t)core->unreadable_count, "file_bytes", (json_int_t)space_used(core),
        "max_size", (json_int_t)core->options.max_size, "refused_writes", (json_int_t)core->refused_writes,
        "clients", clients_status(core), "datasets", datasets);
    if (!status)
        return fail_memory();
    canonical_append(&request->reply.attachment, status);
    json_decref(status);
    TRY(buffer_status(&request->reply.attachment));
    return request_reply(request, &(struct message){0});
}

status_t handle_status(struct request *request) {
    /* A salvage is about to change the counts, and most take a moment. */
    enum { SALVAGE_WAIT_MS = 2000 };
    uint64_t deadline = request_deadline(request, SALVAGE_WAIT_MS);
    struct variant *variant;
    TAILQ_FOREACH (variant, &request->core->variants, link)
        if (variant->copying && variant->current->damaged && clock_ms() < deadline)
            return request_retry_after_copy(request, variant);
    return request_after_fills(request, send_status);
}

status_t handle_stop(struct request *request) {
    struct core *core = request->core;
    if (request->peer->uid != core->uid && request->peer->uid != 0)
        return fail(ST_DENIED, "only root and the daemon's own user, uid %u, may stop it", core->uid);
    if (core->options.activated)
        return fail(ST_DENIED, "systemd would start it again; use `systemctl stop phonocache.socket "
                               "phonocache.service`, with --user for a user unit");
    log_line(LOG_INFO, "stopping, as process %d asked", (int)request->peer->pid);
    core->runtime->stop(core->runtime);
    return request_reply(request, &(struct message){0});
}

/* The one request that has no reply, so that a reader never waits to be counted. */
status_t handle_report(struct request *request) {
    const struct message *message = request->message;
    struct variant *variant;
    if (catalog_find(request->core, message->name, message->fingerprint, &variant) == ST_OK) {
        uint64_t count = smaller(message->count, UINT32_MAX);
        variant->counters.hits += count;
        variant->counters.direct_hits += count;
        variant_touch(variant);
        client_note_open(request->client, variant);
    }
    frame_fini(&request->frame);
    return ST_OK;
}
