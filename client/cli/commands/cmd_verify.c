/* `verify` and `compress`, which go through all of a dataset's records. */
#include <inttypes.h>
#include <stdio.h>

#include "bounds.h"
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
    json_auto_t *after = NULL;
    TRY(pc_verify(check->dataset, on_bad_key, check, &checked));
    TRY(failure_restore(&check->dropping));
    TRY(view_entry(cache, check->dataset, &after));
    uint64_t lost = after ? field_number(after, "lost") - field_number(entry, "lost") : 0;
    if (check->bad_keys)
        console_print_json(json_pack("{s:s, s:s, s:I, s:O, s:I, s:O*}", "name", field_text(entry, "name"),
                                     "fingerprint", field_text(entry, "fingerprint"), "checked",
                                     (json_int_t)checked, "bad", check->bad_keys, "lost", (json_int_t)lost,
                                     "builds", json_object_get(entry, "builds")));
    struct formatted address = view_address(entry);
    console_say("%s: %" PRIu64 " record%s checked%s", address.text, checked, plural(checked),
                check->bad ? FORMAT(", %" PRIu64 " bad", check->bad) : "");
    if (lost)
        console_say("its file was damaged, and %" PRIu64 " record%s could not be saved", lost, plural(lost));
    report_stale_builds(entry);
    *findings += check->bad + lost;
    return ST_OK;
}

static status_t check_all(const struct invocation *invocation, const json_t *datasets, uint64_t unreadable) {
    bool repair = option_given(invocation, "repair");
    uint64_t findings = 0;
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        const json_t *entry = json_array_get(datasets, i);
        SCOPED_DATASET *dataset = NULL;
        TRY(view_dataset(invocation->cache, view_address(entry).text, &dataset));
        json_auto_t *bad_keys = option_given(invocation, "json") ? json_array() : NULL;
        TRY(check_variant(invocation->cache, entry, &(struct check){dataset, repair, .bad_keys = bad_keys},
                          &findings));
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
    json_auto_t *keys = json_array();
    if (!keys)
        return fail_memory();
    struct comparison comparison = {field_text(entry, "name"), option_given(invocation, "json"), keys};
    struct recompute_request request = {rows, on_difference, &comparison, .reporter = &terminal_reporter};
    size_t recomputed = 0;
    TRY(builder_recompute(invocation->cache, entry, &request, &recomputed));
    size_t differing = json_array_size(keys);
    if (comparison.as_json)
        console_print_json(json_pack("{s:s, s:s, s:I, s:O}", "name", comparison.name, "fingerprint",
                                     field_text(entry, "fingerprint"), "recomputed", (json_int_t)recomputed,
                                     "differing", comparison.keys));
    console_say("%s: %zu row%s computed again%s", view_address(entry).text, recomputed, plural(recomputed),
                differing ? FORMAT(", %zu different", differing) : "");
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
    json_auto_t *entry = NULL;
    status_t status = view_local_entry(invocation->cache, dataset, &entry);
    pc_dataset_free(dataset);
    TRY(status);
    return recompute_entry(invocation, entry, (size_t)rows);
}

static status_t run_verify(struct invocation *invocation) {
    if (option_given(invocation, "recompute"))
        return recompute(invocation);
    if (pc_cache_remote(invocation->cache))
        console_say("this checks the node's own records; `phonocache pull NAME` checks the remote's");
    json_auto_t *status = NULL;
    const char *name = argument_or_null(invocation, 0);
    TRY(view_status(invocation->cache, &status));
    TRY(view_select(invocation->cache, status, name));
    TRY(builds_report(invocation->cache, status, SIZE_MAX));
    return check_all(invocation, json_object_get(status, "datasets"),
                     name ? 0 : field_number(status, "unreadable"));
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
    .run = run_verify,
};

static void show_compressed(void *context, uint64_t records) {
    struct progress *progress = context;
    progress->done = records;
    progress_show(progress);
}

static void print_compression(const json_t *before, const json_t *after, uint64_t compressed, bool as_json) {
    uint64_t had = field_number(before, "file_bytes");
    uint64_t has = field_number(after, "file_bytes");
    uint64_t records = field_number(after, "records");
    if (as_json)
        console_print_json(json_pack("{s:s, s:s, s:I, s:I, s:I, s:I}", "name", field_text(before, "name"),
                                     "fingerprint", field_text(before, "fingerprint"), "records",
                                     (json_int_t)records, "compressed", (json_int_t)compressed,
                                     "file_bytes_before", (json_int_t)had, "file_bytes", (json_int_t)has));
    else
        console_print_line(FORMAT(
            "%s: %" PRIu64 " of %" PRIu64 " record%s compressed; its file took %s, and takes %s",
            view_address(before).text, compressed, records, plural(records), SIZE_TEXT(had), SIZE_TEXT(has)));
    if (has > field_number(after, "bytes") / 8 * 9 + MIB)
        console_say(
            "the file could not be compacted now, so the room that was freed serves only this dataset; "
            "the daemon's log says why");
}

static status_t run_compress(struct invocation *invocation) {
    SCOPED_DATASET *dataset = NULL;
    json_auto_t *before = NULL;
    json_auto_t *after = NULL;
    TRY(view_dataset(invocation->cache, invocation->arguments[0], &dataset));
    TRY(view_local_entry(invocation->cache, dataset, &before));
    struct progress progress =
        progress_begin(&terminal_reporter, "compressing", field_number(before, "records"));
    uint64_t compressed;
    TRY(pc_dataset_compress(dataset, show_compressed, &progress, &compressed));
    TRY(view_entry(invocation->cache, dataset, &after));
    if (!after)
        return fail(ST_NO_DATASET, "%s was flushed meanwhile", view_address(before).text);
    print_compression(before, after, compressed, option_given(invocation, "json"));
    return ST_OK;
}

const struct command command_compress = {
    .name = "compress",
    .usage = "NAME",
    .summary = "Make a dataset smaller without loss, while it is in use",
    .example = "compress whisper/features",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = (const struct option_spec[]){JSON_OPTION, {0}},
    .run = run_compress,
};
