/* `build`, `rebuild` and `accept`. */

#include "builder.h"
#include "command.h"
#include "daemon_view.h"
#include "evidence_match.h"
#include "following.h"
#include "identity.h"
#include "json_fields.h"
#include "tally.h"
#include "terminal/console.h"
#include "terminal/interrupt.h"

static json_t *reasons_as_json(const size_t *counts) {
    json_t *reasons = counts ? json_object() : NULL;
#define X(constant, name, text) \
    if (counts && counts[REASON_##constant]) \
        field_add_number(&reasons, name, counts[REASON_##constant]);
    REASONS(X)
#undef X
    return reasons;
}

static void print_dry_run(const struct build_summary *summary) {
    static const char *const texts[] = {
#define X(constant, name, text) text,
        REASONS(X)
#undef X
    };
    console_print_line(FORMAT("%s@%.*s: would compute %zu of %zu row%s%s", pc_dataset_name(summary->dataset),
                              SHORT_FINGERPRINT_LENGTH, pc_dataset_fingerprint(summary->dataset),
                              summary->stored, summary->rows, plural(summary->rows),
                              summary->pruned ? FORMAT(", and prune %zu", summary->pruned) : ""));
    for (size_t i = 0; i < REASON_COUNT; i++)
        if (summary->reasons[i])
            console_print_line(FORMAT("  %zu %s", summary->reasons[i], texts[i]));
}

static void print_summary(void *invocation, const struct build_summary *summary) {
    const char *name = pc_dataset_name(summary->dataset);
    const char *fingerprint = pc_dataset_fingerprint(summary->dataset);
    if (option_given(invocation, "json")) {
        console_print_json(json_pack(
            "{s:s, s:s, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:s*, s:o*}", "name", name, "fingerprint",
            fingerprint, "rows", (json_int_t)summary->rows, "stored", (json_int_t)summary->stored,
            "unchanged", (json_int_t)summary->unchanged, "repeated", (json_int_t)summary->repeated,
            "rejected", (json_int_t)summary->rejected, "computed", (json_int_t)summary->computed, "pruned",
            (json_int_t)summary->pruned, "tag", summary->tag, "reasons", reasons_as_json(summary->reasons)));
        return;
    }
    if (summary->reasons) {
        print_dry_run(summary);
        return;
    }
    bool checks = option_given(invocation, "check");
    const struct tally outcomes[] = {{summary->stored, checks ? "to store" : "stored"},
                                     {summary->unchanged, "unchanged"},
                                     {summary->repeated, "repeated"},
                                     {summary->rejected, "rejected"}};
    const struct tally work[] = {{summary->computed == summary->stored ? 0 : summary->computed, "computed"},
                                 {summary->pruned, checks ? "to prune" : "pruned"}};
    console_print_line(FORMAT("%s@%.*s: %zu row%s%s%s", name, SHORT_FINGERPRINT_LENGTH, fingerprint,
                              summary->rows, plural(summary->rows),
                              tally_text(" = ", " + ", outcomes, COUNT_OF(outcomes)).text,
                              tally_text("; ", ", ", work, COUNT_OF(work)).text));
}

static struct build_request read_request(struct invocation *invocation) {
    return (struct build_request){
        .name = argument_or_null(invocation, 0),
        .manifests = invocation->arguments + 1,
        .manifest_count = larger(invocation->argument_count, 1) - 1,
        .options = {RECIPE_OPTIONS(OPTION_GIVEN) RUN_OPTIONS(OPTION_GIVEN) VALUE_OPTIONS(OPTION_GIVEN)},
        .shard = option_value(invocation, "shard"),
        .output = option_value(invocation, "output"),
        .tag = option_value(invocation, "tag"),
        .dry_run = option_given(invocation, "dry-run"),
        .prune = option_given(invocation, "prune"),
        .check_only = option_given(invocation, "check"),
        .restart = option_given(invocation, "restart"),
        .reporter = &terminal_reporter,
        .summary = print_summary,
        .context = invocation,
    };
}

static status_t run_build(struct invocation *invocation) {
    struct build_request request = read_request(invocation);
    if (builder_takes_manifests(&request.options) ? request.manifest_count == 0 : request.name != NULL)
        return fail(ST_BAD_ARGUMENT, "usage: phonocache build %s", invocation->command->usage);
    if (request.name)
        TRY(argument_check_name(invocation));
    if (!request.check_only && !request.dry_run)
        interrupt_advise("the rows stored so far are kept, and the same command resumes the build");
    SCOPED_BUFFER depends = {0};
    option_append_values(invocation, "depends", &depends);
    buffer_append(&depends, (const void *)&(const char *){NULL}, sizeof(const char *));
    TRY(buffer_status(&depends));
    request.depends = (const char *const *)depends.data;
    return builder_update(invocation->cache, &request);
}

static status_t run_rebuild(struct invocation *invocation) {
    struct build_request request = read_request(invocation);
    interrupt_advise(
        request.restart
            ? "the old records stay in service, and the same command without --restart resumes the rebuild"
            : "the old records stay in service, and the same command resumes the rebuild");
    return builder_rebuild(invocation->cache, &request);
}

const struct command command_build = {
    .name = "build",
    .usage = "NAME MANIFEST... PRODUCER | --coqui CONFIG",
    .summary = "Compute what is missing or stale from manifests (- is stdin)",
    .example = "build lj/tokens metadata.csv --espeak en-us",
    .max_arguments = SIZE_MAX,
    .options =
        (const struct option_spec[]){
            RECIPE_OPTIONS(OPTION_SPEC) VALUE_OPTIONS(OPTION_SPEC) RUN_OPTIONS(OPTION_SPEC){
                "tag", 0, "TAG", "name this build of the dataset (default: the manifests' paths)"},
            {"prune", 0, NULL, "drop the records that only a replaced or flushed build held"},
            {"depends", 0, "PATH", "a file or folder whose contents the values depend on; repeatable"},
            {"shard", 0, "I/N", "do part I of N, from 0, or `auto`; and write it as a pack"},
            {"output", 'o', "PATH", "with --shard: that pack, or its folder (default .)"},
            {"dry-run", 0, NULL, "count the rows that would be computed, and say why"},
            {"check", 0, NULL, "compute and report, but change nothing"},
            JSON_OPTION,
            {0}},
    .run = run_build,
};

const struct command command_rebuild = {
    .name = "rebuild",
    .usage = "NAME [MANIFEST...]",
    .summary = "Compute everything again from the stored recipe, then swap it in",
    .example = "rebuild lj/tokens -j 8",
    .min_arguments = 1,
    .max_arguments = SIZE_MAX,
    .options = (const struct option_spec[]){RUN_OPTIONS(OPTION_SPEC){"restart", 0, NULL,
                                                                     "do not resume an interrupted rebuild"},
                                            JSON_OPTION,
                                            {0}},
    .run = run_rebuild,
};

/* Of the variants that were started after this one, the latest that a function has to itself. */
static const json_t *find_newer(const json_t *entries, const char *fingerprint) {
    const json_t *newest = NULL;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        bool counts = strcmp(field_text(entry, "fingerprint"), fingerprint) == 0 ||
                      json_is_true(json_object_get(json_object_get(entry, "evidence"), "chosen"));
        if (counts && field_number(entry, "first_generation") >= field_number(newest, "first_generation"))
            newest = entry;
    }
    return strcmp(field_text(newest, "fingerprint"), fingerprint) == 0 ? NULL : newest;
}

/* The newer variant may be flushed, and its code is known only by the sets of files in its evidence. */
static status_t keep_sets(pc_dataset *dataset, const json_t *newer) {
    json_auto_t *own = NULL;
    TRY(evidence_read(dataset, &own));
    evidence_join_sets(own, newer);
    json_auto_t *fields = json_pack("{s:O}", "sets", json_object_get(own, "sets"));
    return fields ? evidence_amend(dataset, fields) : ST_OK;
}

static status_t accept_change(pc_cache *cache, pc_dataset *dataset) {
    const char *name = pc_dataset_name(dataset);
    const char *fingerprint = pc_dataset_fingerprint(dataset);
    json_auto_t *entries = NULL;
    TRY(variants_list(cache, name, true, &entries));
    const json_t *newer = find_newer(entries, fingerprint);
    status_t status = evidence_accept(dataset, json_object_get(newer, "evidence"));
    if (status != ST_OK)
        return fail(status, "dataset %s: %s", QUOTE_TEXT(name), failure_text());
    TRY(keep_sets(dataset, json_object_get(newer, "evidence")));
    struct formatted code =
        newer ? text_format("@%.*s", SHORT_FINGERPRINT_LENGTH, field_text(newer, "fingerprint"))
              : text_format("the next run that differs");
    console_print_line(FORMAT("%s@%.*s will serve the code of %s, if a spot check agrees", name,
                              SHORT_FINGERPRINT_LENGTH, fingerprint, code.text));
    return ST_OK;
}

static status_t run_accept(struct invocation *invocation) {
    SCOPED_DATASET *dataset = NULL;
    SCOPED_DATASET *named = NULL;
    TRY(view_dataset(invocation->cache, invocation->arguments[0], &dataset));
    /* By its name alone, a variant with a config can only be read. */
    TRY(view_dataset(invocation->cache,
                     FORMAT("%s@%s", pc_dataset_name(dataset), pc_dataset_fingerprint(dataset)), &named));
    return accept_change(invocation->cache, named);
}

const struct command command_accept = {
    .name = "accept",
    .usage = "NAME@FINGERPRINT",
    .summary = "Keep a variant's records after a change that you know to be harmless",
    .example = "accept lj/tokens@3fa2",
    .min_arguments = 1,
    .max_arguments = 1,
    .run = run_accept,
};
