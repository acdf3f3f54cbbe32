#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <time.h>

#include "canonical.h"
#include "config_diff.h"
#include "daemon_view.h"
#include "files.h"
#include "identity.h"
#include "report.h"
#include "terminal/console.h"
#include "terminal/screen.h"
#include "terminal/text_table.h"
#include "text.h"

static const char *build_state(const json_t *status, const json_t *dataset) {
    const json_t *rebuild = json_object_get(dataset, "rebuild");
    const json_t *build = json_object_get(dataset, "build");
    if (json_is_object(rebuild))
        return json_is_true(json_object_get(rebuild, "running")) ? "rebuilding" : "rebuild interrupted";
    const json_t *builds = json_object_get(dataset, "builds");
    const char *worst = NULL;
    for (size_t i = 0; i < json_array_size(builds); i++) {
        const char *state = field_text(json_array_get(builds, i), "state");
        if (strcmp(state, "stale") == 0)
            return state;
        worst = strcmp(state, "finished") != 0 ? "incomplete" : worst;
    }
    if (worst || !json_is_object(build))
        return worst ? worst : json_array_size(builds) ? "complete" : "-";
    if (json_is_true(json_object_get(build, "complete")))
        return "complete";
    const json_t *published = view_find(json_object_get(status, "remote"), field_text(dataset, "name"),
                                        field_text(dataset, "fingerprint"));
    return published && field_number(published, "records") >= field_number(build, "rows") ? "in the remote"
                                                                                          : "incomplete";
}

static uint64_t misses_of(const json_t *dataset) {
    return field_number(dataset, "misses") + field_number(dataset, "stale") +
           field_number(dataset, "corrupt");
}

static void add_address(struct table *table, const json_t *dataset) {
    table_add(table, "%s@%.*s", field_text(dataset, "name"), SHORT_FINGERPRINT_LENGTH,
              field_text(dataset, "fingerprint"));
}

/* Rounded down, so that 100% means all. */
static void add_share(struct table *table, uint64_t part, uint64_t whole) {
    if (whole)
        table_add(table, "%" PRIu64 "%%", (uint64_t)((double)part * 100 / (double)whole));
    else
        table_add(table, "-");
}

static void add_age(struct table *table, uint64_t unix_time) {
    double age = (double)time(NULL) - (double)unix_time;
    table_add(table, "%s", age < 10 ? "now" : FORMAT("%s ago", DURATION_TEXT(age)));
}

static void add_user(struct table *table, uint64_t uid) {
    const struct passwd *user = getpwuid((uid_t)uid);
    table_add(table, "%s", user ? user->pw_name : FORMAT("%" PRIu64, uid));
}

/* A build computes its rows ahead, so a rate of hits says something only if readers have added records. */
static bool has_hit_rate(const json_t *dataset) {
    const json_t *builds = json_object_get(dataset, "builds");
    uint64_t built = 0;
    for (size_t i = 0; i < json_array_size(builds); i++)
        built += field_number(json_array_get(builds, i), "rows");
    return !json_array_size(builds) || (misses_of(dataset) && field_number(dataset, "records") > built);
}

static void add_dataset(struct table *table, const json_t *status, const json_t *dataset, bool with_owner) {
    uint64_t hits = field_number(dataset, "hits");
    double saved = json_number_value(json_object_get(dataset, "seconds_saved"));
    add_address(table, dataset);
    table_add(table, "%s", json_is_true(json_object_get(dataset, "current")) ? "current" : "old");
    if (with_owner)
        add_user(table, field_number(dataset, "owner"));
    table_add(table, "%" PRIu64, field_number(dataset, "records"));
    uint64_t bytes = field_number(dataset, "bytes");
    uint64_t uncompressed = field_number(dataset, "uncompressed_bytes");
    table_add(table, "%s%s", SIZE_TEXT(bytes),
              bytes && uncompressed > bytes ? FORMAT(" (%.1fx)", (double)uncompressed / (double)bytes) : "");
    table_add(table, "%" PRIu64, hits);
    add_share(table, hits, has_hit_rate(dataset) ? hits + misses_of(dataset) : 0);
    table_add(table, "%s", saved > 0 ? DURATION_TEXT(saved) : "-");
    table_add(table, "%s", build_state(status, dataset));
    add_age(table, field_number(dataset, "last_used"));
}

static void note_differences(struct table *table, const json_t *dataset, const json_t *earlier) {
    if (strcmp(field_text(dataset, "name"), field_text(earlier, "name")) != 0)
        return;
    SCOPED_BUFFER config = {0};
    SCOPED_BUFFER earlier_config = {0};
    SCOPED_BUFFER note = {0};
    canonical_append(&config, json_object_get(dataset, "config"));
    canonical_append(&earlier_config, json_object_get(earlier, "config"));
    buffer_printf(&note, "differs from @%.*s", SHORT_FINGERPRINT_LENGTH, field_text(earlier, "fingerprint"));
    config_diff_after_verb(&note, buffer_text(&config), buffer_text(&earlier_config));
    table_add_note(table, STYLE_PLAIN, buffer_slice(&note));
}

static void note_damage(struct table *table, const json_t *dataset) {
    uint64_t lost = field_number(dataset, "lost");
    uint64_t corrupt = field_number(dataset, "corrupt");
    if (json_is_true(json_object_get(dataset, "damaged")))
        table_add_note(table, STYLE_RED, slice_of_text("is damaged on disk, and is being salvaged"));
    else if (field_number(dataset, "damaged_at"))
        table_add_note(table, lost ? STYLE_RED : STYLE_PLAIN,
                       slice_of_text(FORMAT("was damaged on disk and lost %" PRIu64
                                            " record%s (the daemon's log has the details)",
                                            lost, plural(lost))));
    if (corrupt)
        table_add_note(
            table, STYLE_RED,
            slice_of_text(FORMAT("%" PRIu64 " read%s found a corrupt record", corrupt, plural(corrupt))));
}

static void describe_build(struct buffer *line, const json_t *build, bool with_cause) {
    const char *cause = with_cause ? field_text(build, "cause") : "";
    uint64_t rows = field_number(build, "rows");
    /* A build counts its rows at its end. */
    buffer_printf(line, "build %s: %s%s%s%s", field_text(build, "tag"),
                  rows ? FORMAT("%" PRIu64 " row%s, ", rows, plural(rows)) : "", field_text(build, "state"),
                  cause[0] ? ": " : "", cause);
}

/* Why an old variant is stale shows in how the next differs, and there is nothing to run for it. */
static void note_builds(struct table *table, const json_t *dataset) {
    const json_t *builds = json_object_get(dataset, "builds");
    for (size_t i = 0; i < json_array_size(builds); i++) {
        SCOPED_BUFFER note = {0};
        const json_t *build = json_array_get(builds, i);
        bool is_outdated = json_is_false(json_object_get(dataset, "current")) &&
                           strcmp(field_text(build, "state"), "stale") == 0;
        describe_build(&note, build, !is_outdated);
        table_add_note(table, STYLE_PLAIN, buffer_slice(&note));
    }
}

void report_stale_builds(const json_t *dataset) {
    const json_t *builds = json_object_get(dataset, "builds");
    for (size_t i = 0; i < json_array_size(builds); i++) {
        if (!*field_text(json_array_get(builds, i), "cause"))
            continue;
        SCOPED_BUFFER line = {0};
        describe_build(&line, json_array_get(builds, i), true);
        console_say("  %s", buffer_text(&line));
    }
}

static void print_daemon(const json_t *status) {
    printf("phonocached %s, process %" PRIu64 ", at ", field_text(status, "version"),
           field_number(status, "pid"));
    console_print(slice_of_text(field_text(status, "socket")));
    puts("\n");
}

static bool has_other_owners(const json_t *datasets, uint64_t uid) {
    for (size_t i = 0; i < json_array_size(datasets); i++)
        if (field_number(json_array_get(datasets, i), "owner") != uid)
            return true;
    return false;
}

static void print_space(const json_t *status) {
    uint64_t limit = field_number(status, "max_size");
    uint64_t refused = field_number(status, "refused_writes");
    uint64_t evicted = field_number(status, "evicted");
    if (!limit && !refused && !evicted)
        return;
    printf("\nThe files take %s", SIZE_TEXT(field_number(status, "file_bytes")));
    if (limit)
        printf(" of at most %s", SIZE_TEXT(limit));
    if (refused)
        printf("; %" PRIu64 " write%s refused", refused, plural(refused));
    if (evicted)
        printf("; %" PRIu64 " dataset%s evicted", evicted, plural(evicted));
    puts(".");
    if (*field_text(status, "last_refusal")) {
        fputs("The last refusal: ", stdout);
        console_print(slice_of_text(field_text(status, "last_refusal")));
        putchar('\n');
    }
}

static void print_remote(const json_t *remote) {
    const json_t *datasets = json_object_get(remote, "datasets");
    printf("\nThe remote %s%s\n", field_text(remote, "url"),
           json_array_size(datasets) ? "\n" : " shows no datasets.");
    struct table table = {.alignment = "lrrrl", .headings = "DATASET,RECORDS,SIZE,FETCHED HERE,CREATED"};
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        const json_t *dataset = json_array_get(datasets, i);
        add_address(&table, dataset);
        if (json_object_get(dataset, "damage"))
            table_add(&table, "damaged");
        else
            table_add(&table, "%" PRIu64, field_number(dataset, "records"));
        table_add(&table, "%s", SIZE_TEXT(field_number(dataset, "bytes")));
        table_add(&table, "%s", SIZE_TEXT(field_number(dataset, "fetched_bytes")));
        if (field_number(dataset, "created"))
            add_age(&table, field_number(dataset, "created"));
        else
            table_add(&table, "-");
        note_builds(&table, dataset);
    }
    table_finish(&table);
}

#define STATUS_HEADINGS "RECORDS,SIZE,HITS,HIT RATE,SAVED,BUILD,LAST USE"

void report_status(const json_t *status) {
    console_print_line(
        FORMAT("phonocache %s, cache in %s", field_text(status, "version"), field_text(status, "dir")));
    putchar('\n');
    const json_t *datasets = json_object_get(status, "datasets");
    bool with_owner = has_other_owners(datasets, field_number(status, "uid"));
    struct table table = {.alignment = with_owner ? "lllrrRRRll" : "llrrRRRll",
                          .headings = with_owner ? "DATASET,VARIANT,OWNER," STATUS_HEADINGS
                                                 : "DATASET,VARIANT," STATUS_HEADINGS};
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        const json_t *dataset = json_array_get(datasets, i);
        add_dataset(&table, status, dataset, with_owner);
        note_differences(&table, dataset, json_array_get(datasets, i - 1));
        if (json_is_true(json_object_get(dataset, "accepts_next")))
            table_add_note(&table, STYLE_PLAIN,
                           slice_of_text("will serve the next run that differs, after `phonocache accept`"));
        note_damage(&table, dataset);
        note_builds(&table, dataset);
    }
    table_finish(&table);
    if (json_array_size(datasets) == 0)
        puts(json_object_get(status, "remote") ? "No datasets of this node's own." : "No datasets yet.");
    print_space(status);
    uint64_t unreadable = field_number(status, "unreadable");
    if (unreadable)
        printf("Unreadable: %" PRIu64 " dataset%s; the daemon's log says why. Those beyond repair are "
               "phonocache.data/*.damaged in %s, and can be removed.\n",
               unreadable, plural(unreadable), QUOTE_TEXT(field_text(status, "dir")));
    if (json_object_get(status, "remote"))
        print_remote(json_object_get(status, "remote"));
}

static void add_rate(struct table *table, uint64_t now, uint64_t before, double seconds) {
    table_add(table, "%.0f", now > before ? (double)(now - before) / seconds : 0);
}

static void add_client(struct table *table, const json_t *client) {
    SCOPED_BUFFER command = {0};
    bool known =
        file_read(PATH("/proc/%" PRIu64 "/comm", field_number(client, "pid")), 256, &command) == ST_OK;
    table_add(table, "%" PRIu64, field_number(client, "pid"));
    add_user(table, field_number(client, "uid"));
    table_add(table, "%.*s", (int)strcspn(buffer_text(&command), "\n"), known ? buffer_text(&command) : "");
    table_add(table, "%" PRIu64, field_number(client, "connections"));
    table_add(table, "%" PRIu64, field_number(client, "leases"));
}

void report_activity(const json_t *status, const json_t *earlier, double seconds) {
    enum { CLIENTS_SHOWN = 20 };
    print_daemon(status);
    const json_t *datasets = json_object_get(status, "datasets");
    struct table table = {.alignment = "lrrrrRl",
                          .headings = "DATASET,RECORDS,HITS/S,MISSES/S,COMPUTED/S,WRITES/S,BUILD"};
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        const json_t *now = json_array_get(datasets, i);
        const json_t *before = view_find(earlier, field_text(now, "name"), field_text(now, "fingerprint"));
        add_address(&table, now);
        table_add(&table, "%" PRIu64, field_number(now, "records"));
        add_rate(&table, field_number(now, "hits"), field_number(before, "hits"), seconds);
        add_rate(&table, misses_of(now), misses_of(before), seconds);
        add_rate(&table, field_number(now, "computed"), field_number(before, "computed"), seconds);
        add_rate(&table, field_number(now, "writes"), field_number(before, "writes"), seconds);
        table_add(&table, "%s", build_state(status, now));
    }
    table_finish(&table);
    putchar('\n');
    const json_t *clients = json_object_get(status, "clients");
    table = (struct table){.alignment = "rllrr", .headings = "PROCESS,USER,COMMAND,CONNECTIONS,COMPUTING"};
    for (size_t i = 0; i < smaller(json_array_size(clients), CLIENTS_SHOWN); i++)
        add_client(&table, json_array_get(clients, i));
    table_finish(&table);
    if (json_array_size(clients) > CLIENTS_SHOWN)
        printf("and %zu more\n", json_array_size(clients) - CLIENTS_SHOWN);
}
