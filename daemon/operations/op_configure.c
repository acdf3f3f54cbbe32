/* CONFIGURE: stores a setting with the directory. It takes effect once it is on disk. */
#include "handlers.h"
#include "log.h"
#include "space.h"
#include "text.h"

struct configuring {
    struct change change;
    struct request *request;
    enum setting setting;
    char name[64], text[64];
    struct setting_values parsed;
};

static status_t store(struct change *change) {
    const struct configuring *work = CONTAINER_OF(change, struct configuring, change);
    return settings_store(work->request->core->options.directory, work->setting, work->text);
}

static void apply(struct change *change, status_t status) {
    const struct configuring *work = CONTAINER_OF(change, struct configuring, change);
    struct request *request = work->request;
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
    work->request = request;
    work->change = (struct change){.task = store, .done = apply};
    writer_submit(request->core->writer, &work->change);
    return ST_OK;
}
