/* `status`, `config` and `stop`. */
#include <stdio.h>

#include "builds.h"
#include "clock.h"
#include "command.h"
#include "daemon_view.h"
#include "report/report.h"
#include "succession.h"
#include "terminal/console.h"
#include "terminal/screen.h"
#include "terminal/text_table.h"
#include "text.h"

/* The caller releases `status`, also after a failure. */
static status_t fetch_status(const struct invocation *invocation, json_t **status) {
    TRY(view_status_patiently(invocation->cache, status));
    const char *name = argument_or_null(invocation, 0);
    if (option_given(invocation, "watch") || option_given(invocation, "prometheus"))
        return view_select(invocation->cache, *status, name);
    TRY(view_add_remote(invocation->cache, *status, name));
    TRY(view_select(invocation->cache, *status, name));
    TRY(succession_mark_current(invocation->cache, *status));
    return builds_report(invocation->cache, *status, STATUS_CHECKED_ROWS);
}

/* Until it is interrupted, or its reader has gone. It rides out a restart of the daemon. */
static status_t watch(const struct invocation *invocation, bool as_json) {
    json_auto_t *earlier = NULL;
    TRY(fetch_status(invocation, &earlier));
    for (uint64_t then = clock_ms(); fflush(stdout) == 0; then = clock_ms()) {
        clock_sleep_ms(1000);
        json_auto_t *status = NULL;
        TRY(fetch_status(invocation, &status));
        if (as_json) {
            console_print_json(json_incref(status));
        } else {
            fputs(screen_can_redraw(fileno(stdout)) ? "\x1b[H\x1b[2J" : "\n", stdout);
            report_activity(status, earlier, (double)(clock_ms() - then) / 1000);
        }
        json_decref(earlier);
        earlier = json_incref(status);
    }
    return ST_OK;
}

static status_t run_status(struct invocation *invocation) {
    bool as_json = option_given(invocation, "json");
    bool as_metrics = option_given(invocation, "prometheus");
    if (as_metrics && (as_json || option_given(invocation, "watch")))
        return fail(ST_BAD_ARGUMENT, "--prometheus goes with neither --json nor --watch");
    TRY(pc_cache_ping(invocation->cache));
    if (option_given(invocation, "watch"))
        return watch(invocation, as_json);
    json_auto_t *status = NULL;
    TRY(fetch_status(invocation, &status));
    if (as_json)
        console_print_json(json_incref(status));
    else
        (as_metrics ? report_metrics : report_status)(status);
    return ST_OK;
}

const struct command command_status = {
    .name = "status",
    .usage = "[NAME] [--watch] [--json | --prometheus]",
    .summary = "Show the datasets, their variants and their builds",
    .example = "--dir ./cache status --watch",
    .max_arguments = 1,
    .options =
        (const struct option_spec[]){
            {"watch", 'w', NULL, "show rates and clients every second, until Ctrl-C"},
            {"prometheus", 0, NULL, "print metrics, as for the node exporter's text files"},
            JSON_OPTION,
            {0}},
    .run = run_status,
};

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
static status_t print_settings(json_t *status, const char *wanted, bool as_json) {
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

static status_t run_config(struct invocation *invocation) {
    const char *name = argument_or_null(invocation, 0);
    TRY(pc_cache_ping(invocation->cache));
    if (invocation->argument_count == 2)
        TRY(pc_cache_configure(invocation->cache, name, invocation->arguments[1]));
    json_auto_t *status = NULL;
    TRY(view_status_patiently(invocation->cache, &status));
    return print_settings(status, name, option_given(invocation, "json"));
}

const struct command command_config = {
    .name = "config",
    .usage = "[max-size | min-free | evict-after [VALUE | none]] [--json]",
    .summary = "Show the settings, or store one with the cache's directory",
    .example = "config max-size 50G",
    .max_arguments = 2,
    .options = (const struct option_spec[]){JSON_OPTION, {0}},
    .run = run_config,
};

static status_t run_stop(struct invocation *invocation) {
    status_t status = pc_cache_stop(invocation->cache);
    return status == ST_UNAVAILABLE
               ? fail(status, "no daemon runs at %s", QUOTE_TEXT(pc_cache_socket(invocation->cache)))
               : status;
}

const struct command command_stop = {
    .name = "stop",
    .usage = "",
    .summary = "Stop a private daemon, and wait until it has exited",
    .example = "--dir ./cache stop",
    .run = run_stop,
};
