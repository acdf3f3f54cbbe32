/* Operations on the daemon itself. */
#include <unistd.h>

#include "canonical.h"
#include "catalog.h"
#include "clock.h"
#include "handlers.h"
#include "log.h"
#include "space.h"
#include "text.h"
#include "variant_status.h"

status_t handle_hello(struct request *request) {
    struct core *core = request->core;
    struct stat data;
    status_t status = data_directory_check(core->options.directory);
    if (status == ST_OK && fstat(core->options.directory->variants, &data) != 0)
        status = fail_errno("it cannot look at its directory");
    if (status != ST_OK) {
        request->reply.hang_up = true;
        core_tick_within(core, 0);
        return status;
    }
    return request_reply(request, &(struct message){
                                      .version = PROTOCOL_VERSION,
                                      .software = slice_of_text(PHONOCACHE_VERSION),
                                      .pid = (uint64_t)getpid(),
                                      .max_value = core->options.max_value_size,
                                      .device = data.st_dev,
                                      .inode = data.st_ino,
                                      .uid = request->peer->uid,
                                  });
}

/* JSON strings are UTF-8, and a path, or a message with one, need not be. */
static json_t *path_string(const char *path) {
    if (utf8_valid(slice_of_text(path)))
        return json_string(path);
    struct buffer printable = {0};
    text_append_printable(&printable, slice_of_text(path));
    json_t *string = printable.failed ? NULL : json_string(buffer_text(&printable));
    buffer_fini(&printable);
    return string;
}

static json_t *space_status(const struct core *core) {
    const struct settings *settings = &core->settings;
    return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:o, s:o}", "file_bytes", (json_int_t)space_used(core),
                     "max_size", (json_int_t)settings_get(settings, SETTING_MAX_SIZE), "min_free",
                     (json_int_t)settings_get(settings, SETTING_MIN_FREE), "disk_free",
                     (json_int_t)data_directory_space(core->options.directory).free, "refused_writes",
                     (json_int_t)core->space.refused_writes, "evicted", (json_int_t)core->space.evicted,
                     "last_refusal",
                     core->space.refused_writes ? path_string(core->space.last_refusal.text) : json_null(),
                     "settings", settings_status(settings));
}

/* Takes over `value`, which is NULL if there was no memory for it. */
static status_t reply_with_json(struct request *request, json_t *value) {
    if (!value)
        return fail_memory();
    canonical_append(&request->reply.attachment, value);
    json_decref(value);
    TRY(buffer_status(&request->reply.attachment));
    return request_reply(request, &(struct message){0});
}

/* NULL without memory. */
static json_t *list_variants(const struct request *request, bool (*is_shown)(const struct variant *),
                             json_t *(*describe)(const struct variant *, uid_t)) {
    json_t *list = json_array();
    const struct variant *variant;
    TAILQ_FOREACH (variant, &request->core->variants, link)
        if (request_concerns(request, variant) && is_shown(variant) &&
            json_array_append_new(list, describe(variant, request->peer->uid)) != 0) {
            json_decref(list);
            return NULL;
        }
    return list;
}

static status_t send_status(struct request *request) {
    struct core *core = request->core;
    json_t *datasets = list_variants(request, variant_is_listed, variant_status);
    json_t *status = json_pack(
        "{s:i, s:s, s:o, s:o, s:b, s:I, s:I, s:I, s:I, s:o, s:o}", "pid", (int)getpid(), "version",
        PHONOCACHE_VERSION, "socket",
        path_string(data_directory_resolve(core->options.directory, core->options.socket).text), "dir",
        path_string(data_directory_path(core->options.directory).text), "private", core->options.private,
        "uptime_seconds", (json_int_t)((clock_ms() - core->started_ms) / 1000), "connections",
        (json_int_t)core->client_count, "unreadable", (json_int_t)core->unreadable_count, "uid",
        (json_int_t)request->peer->uid, "clients", clients_status(core), "datasets", datasets);
    if (json_object_update_new(status, space_status(core)) != 0) {
        json_decref(status);
        return fail_memory();
    }
    return reply_with_json(request, status);
}

static status_t once_settled(struct request *request, status_t (*then)(struct request *request)) {
    /* A salvage is about to change the counts, and most take a moment. */
    enum { SALVAGE_WAIT_MS = 2000 };
    uint64_t deadline = request_deadline(request, SALVAGE_WAIT_MS);
    struct variant *variant;
    TAILQ_FOREACH (variant, &request->core->variants, link)
        if (variant->copying && variant->current->damaged && request_concerns(request, variant) &&
            clock_ms() < deadline)
            return request_retry_after_copy(request, variant);
    return request_after_fills(request, then);
}

status_t handle_status(struct request *request) {
    return once_settled(request, send_status);
}

static status_t send_descriptions(struct request *request) {
    return reply_with_json(request, list_variants(request, variant_is_stored, variant_description));
}

status_t handle_describe(struct request *request) {
    TRY(identity_check_name(request->message->name));
    TRY(access_check_name(request));
    return once_settled(request, send_descriptions);
}

status_t handle_stop(struct request *request) {
    struct core *core = request->core;
    TRY(access_as_operator(request, "stop it"));
    if (core->options.activated)
        return fail(ST_DENIED, "systemd would start it again; use `systemctl stop phonocache.socket "
                               "phonocache.service`, with --user for a user unit");
    log_line(LOG_INFO, "stopping, as process %d asked", (int)request->peer->pid);
    core->runtime->stop(core->runtime);
    return request_reply(request, &(struct message){0});
}

/* It has no reply, so that a reader never waits to be counted. */
status_t handle_report(struct request *request) {
    const struct message *message = request->message;
    struct variant *variant;
    if (catalog_find(request->core, message->name, message->fingerprint, &variant) == ST_OK) {
        uint64_t count = smaller(message->count, UINT32_MAX);
        variant->counters.hits += count;
        variant->counters.direct_hits += count;
        if (count && !message->inspect)
            variant_touch(variant);
        if (message->release)
            client_note_closed(request->client, variant);
        else
            client_note_open(request->client, variant);
    }
    return request_reply(request, &(struct message){0});
}
