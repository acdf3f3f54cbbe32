#include <inttypes.h>
#include <stdio.h>

#include "builder.h"
#include "builds.h"
#include "command.h"
#include "daemon_view.h"
#include "report/report.h"
#include "terminal/console.h"
#include "text.h"

struct check {
    pc_dataset *dataset;
    bool repair;
    uint64_t bad;
    json_t *bad_keys; /* for --json */
    struct failure dropping;
};

static void on_bad_key(void *context, pc_bytes key) {
    struct check *check = context;
    check->bad++;
    if (check->repair && check->dropping.code == ST_OK)
        failure_save(&check->dropping, pc_delete(check->dataset, &key, 1, NULL));
    if (check->bad_keys) {
        json_array_append_new(check->bad_keys, json_stringn(key.data, key.size));
        return;
    }
    console_print(slice_of_text(pc_dataset_name(check->dataset)));
    fputs(": ", stdout);
    console_print(slice_of(key.data, key.size));
    puts(check->repair && check->dropping.code == ST_OK ? ": fails its checksum; dropped"
                                                        : ": fails its checksum");
}

static status_t check_variant(pc_cache *cache, const json_t *entry, struct check *check, uint64_t *findings) {
    uint64_t checked;
    json_t *after;
    TRY(pc_verify(check->dataset, on_bad_key, check, &checked));
    TRY(failure_restore(&check->dropping));
    TRY(view_entry(cache, check->dataset, &after));
    uint64_t lost = after ? field_number(after, "lost") - field_number(entry, "lost") : 0;
    json_decref(after);
    if (check->bad_keys)
        console_print_json(json_pack("{s:s, s:s, s:I, s:O, s:I, s:O*}", "name", field_text(entry, "name"),
                                     "fingerprint", field_text(entry, "fingerprint"), "checked",
                                     (json_int_t)checked, "bad", check->bad_keys, "lost", (json_int_t)lost,
                                     "builds", json_object_get(entry, "builds")));
    struct formatted address = view_address(entry);
    console_say("%s: %" PRIu64 " record%s checked, %" PRIu64 " bad", address.text, checked, plural(checked),
                check->bad);
    if (lost)
        console_say("its file was damaged, and %" PRIu64 " record%s could not be saved", lost, plural(lost));
    report_builds(entry, true);
    *findings += check->bad + lost;
    return ST_OK;
}

static status_t check_all(const struct invocation *invocation, const json_t *datasets, uint64_t unreadable) {
    bool repair = option_given(invocation, "repair");
    uint64_t findings = 0;
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        const json_t *entry = json_array_get(datasets, i);
        struct check check = {.repair = repair};
        TRY(view_dataset(invocation->cache, view_address(entry).text, &check.dataset));
        check.bad_keys = option_given(invocation, "json") ? json_array() : NULL;
        status_t status = check_variant(invocation->cache, entry, &check, &findings);
        json_decref(check.bad_keys);
        pc_dataset_free(check.dataset);
        TRY(status);
    }
    if (unreadable)
        return fail(ST_CORRUPT, "%" PRIu64 " dataset%s could not be read at all; see `phonocache status`",
                    unreadable, plural(unreadable));
    if (findings && !repair)
        return fail(ST_CORRUPT, "found damage; `phonocache verify --repair` drops bad records, and `build` "
                                "then computes what is missing");
    return ST_OK;
}

struct comparison {
    const char *name;
    bool as_json;
    json_t *keys; /* those that differ */
};

static void on_difference(void *context, struct slice key, const char *how) {
    struct comparison *comparison = context;
    json_array_append_new(comparison->keys, json_stringn((const char *)key.data, key.size));
    if (comparison->as_json)
        return;
    console_print(slice_of_text(comparison->name));
    fputs(": ", stdout);
    console_print(key);
    console_print_line(FORMAT(": computed again: %s", how));
}

static status_t recompute_entry(const struct invocation *invocation, const json_t *entry, size_t rows) {
    struct comparison comparison = {field_text(entry, "name"), option_given(invocation, "json"),
                                    json_array()};
    if (!comparison.keys)
        return fail_memory();
    size_t recomputed = 0;
    status_t status = builder_recompute(
        invocation->cache, entry,
        &(struct recompute_request){rows, on_difference, &comparison, .reporter = &terminal_reporter},
        &recomputed);
    size_t differing = json_array_size(comparison.keys);
    if (status == ST_OK && comparison.as_json)
        console_print_json(json_pack("{s:s, s:s, s:I, s:O}", "name", comparison.name, "fingerprint",
                                     field_text(entry, "fingerprint"), "recomputed", (json_int_t)recomputed,
                                     "differing", comparison.keys));
    json_decref(comparison.keys);
    TRY(status);
    console_say("%s: %zu row%s computed again, %zu different", view_address(entry).text, recomputed,
                plural(recomputed), differing);
    return differing ? fail(ST_BAD_VALUE, "%s",
                            view_own_recipe(entry) ? "the recipe no longer gives the stored values; "
                                                     "`phonocache rebuild` computes them all again"
                                                   : "the script no longer gives the stored values; flush "
                                                     "the dataset, and run it again")
                     : ST_OK;
}

static status_t recompute(const struct invocation *invocation) {
    double rows = 0;
    TRY(command_line_number("recompute", option_value(invocation, "recompute"), 1, 1e15, &rows));
    if (invocation->argument_count == 0 || option_given(invocation, "repair"))
        return fail(ST_BAD_ARGUMENT, "--recompute takes a dataset's name, and no --repair");
    pc_dataset *dataset;
    TRY(view_dataset(invocation->cache, invocation->arguments[0], &dataset));
    json_t *entry = NULL;
    status_t status = view_local_entry(invocation->cache, dataset, &entry);
    pc_dataset_free(dataset);
    if (status == ST_OK)
        status = recompute_entry(invocation, entry, (size_t)rows);
    json_decref(entry);
    return status;
}

static status_t run(struct invocation *invocation) {
    if (pc_cache_remote(invocation->cache) && !option_given(invocation, "recompute"))
        console_say("this checks the node's own records; `phonocache pull NAME` checks the remote's");
    if (option_given(invocation, "recompute"))
        return recompute(invocation);
    json_t *status;
    TRY(view_status(invocation->cache, &status));
    const char *name = argument_or_null(invocation, 0);
    status_t result = view_select(invocation->cache, status, name);
    if (result == ST_OK)
        result = builds_report(invocation->cache, status, SIZE_MAX);
    if (result == ST_OK)
        result = check_all(invocation, json_object_get(status, "datasets"),
                           name ? 0 : field_number(status, "unreadable"));
    json_decref(status);
    return result;
}

const struct command command_verify = {
    .name = "verify",
    .usage = "[NAME] [--repair | --recompute N]",
    .summary = "Check every record, and name each bad one and each stale build",
    .example = "verify lj/mels --repair",
    .max_arguments = 1,
    .options = (const struct option_spec[]){{"repair", 0, NULL, "drop the bad records"},
                                            {"recompute", 0, "N",
                                             "instead, compute N rows again by the recipe, and compare"},
                                            {"json", 0, NULL, "print a line of JSON for each dataset"},
                                            {0}},
    .run = run,
};
