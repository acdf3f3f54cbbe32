#include <inttypes.h>
#include <stdio.h>

#include "canonical.h"
#include "console.h"
#include "daemon_view.h"
#include "identity.h"
#include "table.h"
#include "text.h"

static const char *build_state(const json_t *dataset) {
    const json_t *rebuild = json_object_get(dataset, "rebuild");
    const json_t *build = json_object_get(dataset, "build");
    if (json_is_object(rebuild))
        return json_is_true(json_object_get(rebuild, "running")) ? "rebuilding" : "rebuild interrupted";
    if (!json_is_object(build))
        return "-";
    return json_is_true(json_object_get(build, "complete")) ? "complete" : "incomplete";
}

static void add_dataset(struct table *table, const json_t *dataset) {
    static const char *const counters[] = {"hits",  "direct_hits", "misses",
                                           "stale", "corrupt",     "lease_waits"};
    table_add(table, "%s@%.*s", field_text(dataset, "name"), SHORT_FINGERPRINT_LENGTH,
              field_text(dataset, "fingerprint"));
    table_add(table, "%" PRIu64, field_number(dataset, "records"));
    table_add(table, "%s", SIZE_TEXT(field_number(dataset, "bytes")));
    for (size_t i = 0; i < COUNT_OF(counters); i++)
        table_add(table, "%" PRIu64, field_number(dataset, counters[i]));
    table_add(table, "%s", DURATION_TEXT(json_number_value(json_object_get(dataset, "seconds_saved"))));
    table_add(table, "%s", build_state(dataset));
}

static void print_for_people(const json_t *status) {
    static const char *const headings[] = {"DATASET", "RECORDS", "SIZE",  "HITS",  "DIRECT", "MISSES",
                                           "STALE",   "CORRUPT", "WAITS", "SAVED", "BUILD"};
    printf("phonocached %s, process %" PRIu64 ", at ", field_text(status, "version"),
           field_number(status, "pid"));
    console_print(slice_of_text(field_text(status, "socket")));
    const json_t *datasets = json_object_get(status, "datasets");
    puts(json_array_size(datasets) ? "\n" : "\n\nNo datasets yet.");
    struct table table = {.alignment = "lrrrrrrrrrl"};
    for (size_t i = 0; json_array_size(datasets) && i < COUNT_OF(headings); i++)
        table_add(&table, "%s", headings[i]);
    for (size_t i = 0; i < json_array_size(datasets); i++)
        add_dataset(&table, json_array_get(datasets, i));
    table_finish(&table);
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        const json_t *dataset = json_array_get(datasets, i);
        if (json_is_true(json_object_get(dataset, "damaged")))
            printf("\n%s is damaged on disk, and is being salvaged.\n",
                   QUOTE_TEXT(field_text(dataset, "name")));
        else if (field_number(dataset, "damaged_at"))
            printf("\n%s was damaged on disk and lost %" PRIu64
                   " record%s; the daemon's log has the details.\n",
                   QUOTE_TEXT(field_text(dataset, "name")), field_number(dataset, "lost"),
                   plural(field_number(dataset, "lost")));
    }
    uint64_t unreadable = field_number(status, "unreadable");
    if (unreadable)
        printf("\nLost whole, names included: %" PRIu64
               " dataset%s. Removing phonocache.data/*.damaged in %s frees the space.\n",
               unreadable, plural(unreadable), QUOTE_TEXT(field_text(status, "dir")));
}

static status_t run(struct invocation *invocation) {
    json_t *status;
    TRY(view_status(invocation->cache, &status));
    struct buffer json = {0};
    if (option_given(invocation, "json")) {
        canonical_append(&json, status);
        puts(buffer_text(&json));
    } else {
        print_for_people(status);
    }
    json_decref(status);
    status_t result = buffer_status(&json);
    buffer_fini(&json);
    return result;
}

const struct command command_status = {
    .name = "status",
    .usage = "[--json]",
    .summary = "Show the daemon and its datasets",
    .example = "--dir ./cache status --json",
    .options = (const struct option_spec[]){{"json", 0, NULL, "print everything, as JSON"}, {0}},
    .run = run,
};
