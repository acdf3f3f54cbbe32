/* STATUS and DESCRIBE. What gives JSON here gives NULL without memory. */
#include <math.h>
#include <unistd.h>

#include "access.h"
#include "canonical.h"
#include "json_fields.h"
#include "space.h"
#include "text.h"
#include "variant_metadata.h"

/* A build stays complete only while the records that it counted are there. */
static json_t *build_status(const struct variant *variant) {
    json_t *note = NULL;
    if (variant->note && canonical_parse(slice_of_text(variant->note), &note) == ST_NO_MEMORY)
        return NULL;
    if (!json_is_object(note))
        return note ? note : json_null();
    field_add_number(&note, "uid", variant->note_author);
    if (variant->current->totals.records < field_number(note, "records"))
        field_add(&note, "complete", json_false());
    return note;
}

static json_t *rebuild_status(const struct variant *variant) {
    if (!variant->draft)
        return json_null();
    return json_pack("{s:b, s:I}", "running", variant->rebuilder != NULL, "records",
                     (json_int_t)variant->draft->totals.records);
}

static json_t *variant_status(const struct variant *variant, uid_t asker) {
    json_t *object = variant_common_fields(variant, variant->current);
    json_t *config = NULL;
    if (canonical_parse(slice_of_text(variant->config), &config) != ST_BAD_ARGUMENT)
        field_add(&object, "config", config);
    field_add(&object, "fingerprint", json_string(variant->identity.fingerprint));
    field_add(&object, "build", build_status(variant));
    field_add(&object, "own_build", json_boolean(variant->note && variant->note_author == asker));
    field_add(&object, "damaged", json_boolean(variant->current->damaged));
    field_add(&object, "rebuild", rebuild_status(variant));
    const struct totals *totals = &variant->current->totals;
    const struct counters *counters = &variant->counters;
    double mean_micros =
        counters->computed ? (double)counters->compute_micros / (double)counters->computed : 0;
    field_add(&object, "seconds_saved", json_real(round((double)counters->hits * mean_micros) / 1e6));
    field_add_number(&object, "records", totals->records);
    field_add_number(&object, "bytes", totals->bytes);
    field_add_number(&object, "uncompressed_bytes", totals->bytes + totals->saved_bytes);
    field_add_number(&object, "file_bytes", totals->file_bytes);
    return object;
}

static json_t *variant_description(const struct variant *variant, uid_t asker) {
    json_t *object = variant_status(variant, asker);
    json_t *evidence = NULL;
    if (variant->evidence && canonical_parse(slice_of_text(variant->evidence), &evidence) != ST_BAD_ARGUMENT)
        field_add(&object, "evidence", evidence);
    field_add(&object, "may_store", json_boolean(variant_may_store(variant, asker)));
    field_add(&object, "may_change", json_boolean(variant_may_change(variant, asker)));
    field_add_number(&object, "base", variant->base.version);
    field_add_number(&object, "seen", variant->base.seen);
    field_add_number(&object, "unpublished_puts", variant_unpublished(variant, MARK_PUT));
    field_add_number(&object, "unpublished_results", variant_unpublished(variant, MARK_RESULT));
    field_add(&object, "is_open", json_boolean(clients_any_has_open(variant)));
    field_add(&object, "is_hidden", json_boolean(!variant_exists(variant)));
    if (variant->release)
        field_add_number(&object, "release", variant->release);
    return object;
}

/* Each client process, with its connections and leases. */
static json_t *clients_status(const struct core *core) {
    json_auto_t *list = json_array();
    json_auto_t *by_process = json_object();
    const struct client *client;
    LIST_FOREACH (client, &core->clients, link) {
        const struct peer *peer = client->peer;
        struct formatted name = text_format("%d %u", (int)peer->pid, peer->uid);
        json_t *process = json_object_get(by_process, name.text);
        if (!process) {
            process = json_pack("{s:i, s:I, s:i, s:i}", "pid", (int)peer->pid, "uid", (json_int_t)peer->uid,
                                "connections", 0, "leases", 0);
            if (json_array_append_new(list, process) != 0 ||
                json_object_set(by_process, name.text, process) != 0)
                return NULL;
        }
        json_t *connections = json_object_get(process, "connections");
        json_t *leases = json_object_get(process, "leases");
        json_integer_set(connections, json_integer_value(connections) + 1);
        json_integer_set(leases, json_integer_value(leases) + (json_int_t)client->holder.count);
    }
    return json_incref(list);
}

/* JSON strings are UTF-8, and a path, or a message with one, need not be. */
static json_t *path_string(const char *path) {
    if (utf8_valid(slice_of_text(path)))
        return json_string(path);
    SCOPED_BUFFER printable = {0};
    text_append_printable(&printable, slice_of_text(path));
    return printable.failed ? NULL : json_string(buffer_text(&printable));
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

static status_t after_salvage_and_fills(struct request *request, status_t (*then)(struct request *request)) {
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
    return after_salvage_and_fills(request, send_status);
}

static status_t send_descriptions(struct request *request) {
    return reply_with_json(request, list_variants(request, variant_is_stored, variant_description));
}

status_t handle_describe(struct request *request) {
    TRY(identity_check_name(request->message->name));
    TRY(access_check_name(request));
    return after_salvage_and_fills(request, send_descriptions);
}
