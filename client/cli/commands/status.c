#include <stdio.h>

#include "builds.h"
#include "clock.h"
#include "command.h"
#include "daemon_view.h"
#include "report/report.h"
#include "terminal/console.h"
#include "terminal/screen.h"

static status_t fetch(const struct invocation *invocation, json_t **status) {
    TRY(view_status_patiently(invocation->cache, status));
    const char *name = argument_or_null(invocation, 0);
    bool is_repeated = option_given(invocation, "watch") || option_given(invocation, "prometheus");
    status_t result = is_repeated ? ST_OK : view_add_remote(invocation->cache, *status, name);
    if (result == ST_OK)
        result = view_select(invocation->cache, *status, name);
    if (result == ST_OK && !is_repeated)
        result = builds_report(invocation->cache, *status, STATUS_CHECKED_ROWS);
    if (result != ST_OK)
        json_decref(*status);
    return result;
}

/* Until it is interrupted, or its reader has gone. It rides out a restart of the daemon. */
static status_t watch(const struct invocation *invocation, bool as_json) {
    json_t *earlier;
    TRY(fetch(invocation, &earlier));
    status_t result = ST_OK;
    for (uint64_t then = clock_ms(); result == ST_OK && fflush(stdout) == 0; then = clock_ms()) {
        clock_sleep_ms(1000);
        json_t *status = NULL;
        if ((result = fetch(invocation, &status)) != ST_OK)
            break;
        if (as_json) {
            console_print_json(json_incref(status));
        } else {
            fputs(screen_can_redraw(fileno(stdout)) ? "\x1b[H\x1b[2J" : "\n", stdout);
            report_activity(status, earlier, (double)(clock_ms() - then) / 1000);
        }
        json_decref(earlier);
        earlier = status;
    }
    json_decref(earlier);
    return result;
}

static status_t run(struct invocation *invocation) {
    bool as_json = option_given(invocation, "json");
    bool as_metrics = option_given(invocation, "prometheus");
    if (as_metrics && (as_json || option_given(invocation, "watch")))
        return fail(ST_BAD_ARGUMENT, "--prometheus goes with neither --json nor --watch");
    TRY(pc_cache_ping(invocation->cache));
    if (option_given(invocation, "watch"))
        return watch(invocation, as_json);
    json_t *status;
    TRY(fetch(invocation, &status));
    if (as_json)
        console_print_json(json_incref(status));
    else
        (as_metrics ? report_metrics : report_status)(status);
    json_decref(status);
    return ST_OK;
}

const struct command command_status = {
    .name = "status",
    .usage = "[NAME] [--watch] [--json | --prometheus]",
    .summary = "Show the daemon and its datasets",
    .example = "--dir ./cache status --watch",
    .max_arguments = 1,
    .options =
        (const struct option_spec[]){
            {"watch", 'w', NULL, "show rates and clients every second, until Ctrl-C"},
            {"prometheus", 0, NULL, "print metrics, as for the node exporter's text files"},
            JSON_OPTION,
            {0}},
    .run = run,
};
