/* HELLO, STOP, REPORT and CONFIGURE: operations on the daemon itself. */
#include <unistd.h>

#include "access.h"
#include "catalog.h"
#include "log.h"
#include "space.h"
#include "text.h"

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
            client_close_variant(request->client, variant);
        else
            client_open_variant(request->client, variant);
    }
    return request_reply(request, &(struct message){0});
}

struct configuring {
    enum setting setting;
    char name[64], text[64];
    struct setting_values parsed;
};

static status_t store_setting(struct change *change) {
    const struct request *request = request_of_change(change);
    const struct configuring *work = request->state;
    return settings_store(request->core->options.directory, work->setting, work->text);
}

static void apply_setting(struct change *change, status_t status) {
    struct request *request = request_of_change(change);
    const struct configuring *work = request->state;
    if (status != ST_OK) {
        request_fail(request, status);
        return;
    }
    struct settings *settings = &request->core->settings;
    settings->stored.is_set[work->setting] = work->parsed.is_set[work->setting];
    settings->stored.value[work->setting] = work->parsed.value[work->setting];
    space_trim_fetched(request->core, 0);
    log_line(LOG_INFO, "uid %u sets %s to %s", request->peer->uid, work->name, QUOTE_TEXT(work->text));
    if (settings->flags.is_set[work->setting])
        buffer_printf(&request->notice,
                      "the setting is stored, but this daemon was started with --%s, which overrides it",
                      work->name);
    request_reply(request, &(struct message){0});
}

static status_t copy_word(char *to, size_t room, struct slice word) {
    if (word.size >= room || (word.size && memchr(word.data, '\0', word.size)))
        return fail(ST_BAD_ARGUMENT, "%s is neither a setting nor a value of one", QUOTE(word));
    slice_copy((uint8_t *)to, word);
    return ST_OK;
}

/* The setting is stored with the directory, and takes effect once it is on disk. */
status_t handle_configure(struct request *request) {
    TRY(access_as_operator(request, "change its settings"));
    struct configuring *work = request_state(request, sizeof *work, NULL);
    if (!work)
        return fail_memory();
    TRY(copy_word(work->name, sizeof work->name, request->message->setting));
    TRY(copy_word(work->text, sizeof work->text, request->message->value));
    TRY(settings_find(work->name, &work->setting));
    if (strcmp(work->text, SETTING_NONE) != 0)
        TRY(settings_parse_strictly(&work->parsed, work->setting, work->text));
    request->change = (struct change){.task = store_setting, .done = apply_setting};
    writer_submit(request->core->writer, &request->change);
    return ST_OK;
}
