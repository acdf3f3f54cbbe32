#include <stdio.h>

#include "command.h"
#include "daemon_view.h"
#include "terminal/console.h"
#include "terminal/table.h"
#include "text.h"

static struct short_text show_value(const json_t *setting, const char *field) {
    uint64_t value = field_number(setting, field);
    if (strcmp(field_text(setting, "unit"), "seconds") == 0)
        return text_format_duration((double)value);
    return value ? text_format_size(value) : (struct short_text){"no limit"};
}

static void add_setting(struct table *table, const char *name, const json_t *setting) {
    const char *source = field_text(setting, "source");
    table_add(table, "%s", name);
    table_add(table, "%s", show_value(setting, "value").text);
    if (strcmp(source, "flag") != 0)
        table_add(table, "%s", source);
    else if (json_is_null(json_object_get(setting, "stored")))
        table_add(table, "the daemon's flag");
    else
        table_add(table, "the daemon's flag (stored: %s)", show_value(setting, "stored").text);
}

/* `wanted` may be NULL for all. */
static status_t show(json_t *status, const char *wanted, bool as_json) {
    json_t *settings = json_object_get(status, "settings");
    if (wanted && !json_object_get(settings, wanted))
        return fail(ST_BAD_ARGUMENT, "there is no setting %s; `phonocache config` lists them",
                    QUOTE_TEXT(wanted));
    if (as_json) {
        console_print_json(json_incref(wanted ? json_object_get(settings, wanted) : settings));
        return ST_OK;
    }
    struct table table = {.alignment = "lrl", .headings = "SETTING,VALUE,FROM"};
    const char *name;
    const json_t *setting;
    json_object_foreach (settings, name, setting) {
        if (!wanted || strcmp(name, wanted) == 0)
            add_setting(&table, name, setting);
    }
    table_finish(&table);
    uint64_t limit = field_number(status, "max_size");
    if (limit && field_number(status, "file_bytes") > limit)
        printf("The files take %s, which is over max-size. Writes evict datasets or are refused; `phonocache "
               "flush` frees space now.\n",
               SIZE_TEXT(field_number(status, "file_bytes")));
    return ST_OK;
}

static status_t run(struct invocation *invocation) {
    const char *name = argument_or_null(invocation, 0);
    TRY(pc_cache_ping(invocation->cache));
    if (invocation->argument_count == 2)
        TRY(pc_cache_configure(invocation->cache, name, invocation->arguments[1]));
    json_t *status;
    TRY(view_status_patiently(invocation->cache, &status));
    status_t result = show(status, name, option_given(invocation, "json"));
    json_decref(status);
    return result;
}

const struct command command_config = {
    .name = "config",
    .usage = "[max-size | min-free | evict-after [VALUE | none]] [--json]",
    .summary = "Show the settings, or store one with the cache's directory",
    .example = "config max-size 50G",
    .max_arguments = 2,
    .options = (const struct option_spec[]){JSON_OPTION, {0}},
    .run = run,
};
