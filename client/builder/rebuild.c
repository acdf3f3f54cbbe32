/* `rebuild`: fills a draft from the stored recipe, and swaps it in. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "canonical.h"
#include "carry_over.h"
#include "config_diff.h"
#include "consult.h"
#include "daemon_view.h"
#include "identity.h"
#include "rivals.h"
#include "spot_check.h"
#include "teamwork.h"
#include "variant.h"
#include "variants.h"

/* A recipe names programs to run, so another user's would run their code as this one. */
status_t build_refuse_recipe(const json_t *entry, const struct reporter *reporter) {
    const char *name = field_text(entry, "name");
    const json_t *note = json_object_get(entry, "build");
    if (!json_is_object(json_object_get(note, "recipe")))
        return fail(
            ST_UNSUPPORTED,
            "dataset %s was not made by `phonocache build`, so it has no recipe. If its code computes what "
            "is missing, "
            "`phonocache flush` it; to replace it under running jobs, use `with dataset.rebuild()` in Python",
            QUOTE_TEXT(name));
    struct buffer command = {0};
    recipe_format(json_object_get(note, "recipe"), name, &command);
    reporter_say(reporter, "%s", buffer_text(&command));
    buffer_fini(&command);
    return fail(
        ST_DENIED,
        "that recipe for %s was stored by uid %ju, so it is not run; if you trust it, run it yourself",
        QUOTE_TEXT(name), (uintmax_t)field_number(note, "uid"));
}

static status_t prepend_python_path(const char *stored) {
    if (!stored[0])
        return ST_OK;
    const char *now = getenv("PYTHONPATH");
    struct buffer joined = {0};
    buffer_printf(&joined, "%s%s%s", stored, now ? ":" : "", now ? now : "");
    bool set = setenv("PYTHONPATH", buffer_text(&joined), 1) == 0 && !joined.failed;
    buffer_fini(&joined);
    return set ? ST_OK : fail_memory();
}

status_t build_enter_recipe(const json_t *recipe, bool manifests_given) {
    if (chdir(field_text(recipe, "directory")) != 0)
        return fail_errno("the recipe needs its directory, so run `build` from the new one: %s",
                          QUOTE_TEXT(field_text(recipe, "directory")));
    setenv("PWD", field_text(recipe, "directory"), 1);
    TRY(prepend_python_path(field_text(recipe, "python_path")));
    if (json_object_get(recipe, "espeak_data_path"))
        setenv("ESPEAK_DATA_PATH", field_text(recipe, "espeak_data_path"), 1);
    const json_t *manifests = json_object_get(recipe, "manifests");
    for (size_t i = 0; !manifests_given && i < json_array_size(manifests); i++) {
        const char *path = json_string_value(json_array_get(manifests, i));
        if (!path || recipe_is_pipe(path))
            return fail(
                ST_BAD_VALUE,
                "it was built from a pipe; give the manifest again, as in `phonocache rebuild NAME -`");
    }
    return ST_OK;
}

/* Puts the build on a draft, which it continues only if the same script left it. `variant` gets its handle.
 */
static status_t begin(struct build *build, bool restart, pc_dataset **variant) {
    struct formatted resume = text_format("script %.64s", field_text(build->producer.hello, "stamp"));
    pc_dataset *draft;
    if (restart) {
        TRY(pc_rebuild_begin(build->dataset, NULL, &draft));
        status_t status = pc_rebuild_discard(draft);
        pc_dataset_free(draft);
        TRY(status);
    }
    TRY(pc_rebuild_begin(build->dataset, resume.text, &draft));
    *variant = build->dataset;
    build->dataset = draft;
    return ST_OK;
}

static void tell_what_changed(const struct build *build, const json_t *entry) {
    const char *fingerprint = pc_dataset_fingerprint(build->dataset);
    if (pc_cache_remote(build->cache))
        reporter_say(build->reporter, "published %zu record%s to %s", build_records(build),
                     plural(build_records(build)), pc_cache_remote(build->cache));
    if (strcmp(fingerprint, field_text(entry, "fingerprint")) == 0) {
        if (!pc_cache_remote(build->cache))
            reporter_say(build->reporter, "replaced %" PRIu64 " records with %zu",
                         field_number(entry, "records"), build_records(build));
        return;
    }
    struct buffer old = {0};
    struct buffer differences = {0};
    canonical_append(&old, json_object_get(entry, "config"));
    config_diff(&differences, pc_dataset_config(build->dataset), buffer_text(&old));
    reporter_say(build->reporter,
                 "the recipe now gives another config (%s), so the result is the new variant @%.*s; @%.*s "
                 "stays until you flush it",
                 buffer_text(&differences), SHORT_FINGERPRINT_LENGTH, fingerprint, SHORT_FINGERPRINT_LENGTH,
                 field_text(entry, "fingerprint"));
    buffer_fini(&old);
    buffer_fini(&differences);
}

static status_t swap(struct build *build, pc_dataset *variant, const json_t *entry) {
    HELD_LOCK *lock = NULL;
    json_auto_t *heads = NULL;
    size_t carried;
    TRY(builds_begin(variant, &lock, &heads));
    bool is_same = strcmp(pc_dataset_fingerprint(variant), field_text(entry, "fingerprint")) == 0;
    json_auto_t *rebuilt =
        json_copy(is_same ? heads : json_object_get(json_object_get(entry, "evidence"), BUILDS_KEY));
    TRY(carry_over_heads(build, variant, rebuilt, view_own_recipe(entry), heads));
    TRY(carry_over_records(build, variant, heads, &carried));
    json_auto_t *evidence = variant_evidence(build);
    if (json_object_set(evidence, BUILDS_KEY, heads) != 0)
        return fail_memory();
    reporter_stage(build->reporter, STAGE_SWAPPING);
    char *note = build_note(build, true);
    status_t status = teamwork_swap(build, note, evidence);
    free(note);
    TRY(status);
    TRY(variant_set_evidence(build->dataset, evidence));
    tell_what_changed(build, entry);
    if (carried)
        reporter_say(build->reporter,
                     "kept %zu record%s from puts or from rows that the recipe cannot compute", carried,
                     plural(carried));
    return ST_OK;
}

static status_t replace(struct build *build, const struct build_request *request, const json_t *entry,
                        pc_dataset **variant) {
    /* Doing without bad rows once is no leave to lose others later. */
    if (!json_object_get(json_object_get(view_own_recipe(entry), "options"), "skip-bad")) {
        json_object_del(json_object_get(build->recipe, "options"), "skip-bad");
        build->options = recipe_options(build->recipe);
    }
    TRY(build_read(build));
    TRY(rivals_settle_lacking(build, false));
    TRY(build_verdict(build));
    TRY(variant_choose(build, entry));
    TRY(consult_choose(build, entry));
    TRY(begin(build, request->restart, variant));
    TRY(build_skip_unchanged(build));
    TRY(spot_check_for_warnings(build));
    if (build_records(build))
        reporter_say(build->reporter,
                     "resuming with %zu records of an interrupted rebuild; --restart would discard them",
                     build_records(build));
    status_t status = build_compute(build);
    if (status == ST_OK)
        status = variant_settle(build);
    if (status == ST_OK) {
        TRY(build_drop_old(build, false));
        TRY(build_drop_strangers(build));
        build_summarize(build);
        status = build_records(build) ? build_verdict(build) : fail(ST_BAD_VALUE, "every row is bad");
    }
    if (status == ST_BAD_VALUE || status == ST_IO) {
        /* The producer is at fault, and its other values must not mix with those of its repaired self. */
        struct failure failure;
        failure_save(&failure, status);
        TRY(pc_rebuild_discard(build->dataset));
        return failure_restore(&failure);
    }
    TRY(status);
    return swap(build, *variant, entry);
}

static status_t rebuild(pc_cache *cache, const struct build_request *request, const json_t *entry) {
    const json_t *stored = view_own_recipe(entry);
    if (!stored)
        return build_refuse_recipe(entry, request->reporter);
    json_t *recipe = NULL;
    struct build build = {0};
    pc_dataset *variant = NULL;
    status_t status = recipe_new(request, stored, &recipe);
    if (status == ST_OK)
        status = build_enter_recipe(recipe, request->manifest_count > 0);
    if (status == ST_OK && !request->manifest_count)
        status = carry_over_manifests(recipe, entry);
    if (status == ST_OK)
        status = build_init(&build, cache, request, field_text(entry, "name"), json_incref(recipe));
    if (status == ST_OK)
        status = replace(&build, request, entry, &variant);
    pc_dataset_free(variant);
    build_fini(&build);
    json_decref(recipe);
    return status == ST_BAD_VALUE ? fail(status, "%s. The old records stay in service", failure_text())
                                  : status;
}

status_t builder_rebuild(pc_cache *cache, const struct build_request *request) {
    pc_dataset *dataset;
    TRY(view_dataset(cache, request->name, &dataset));
    json_t *entry = NULL;
    status_t status = view_entry(cache, dataset, &entry);
    pc_dataset_free(dataset);
    if (status == ST_OK && !entry)
        status = fail(ST_NO_DATASET,
                      "dataset %s has no recipe on this node, as a remote holds no commands; run its "
                      "`phonocache build` here first, which computes only what is missing",
                      QUOTE_TEXT(request->name));
    if (status == ST_OK)
        status = rebuild(cache, request, entry);
    json_decref(entry);
    return status;
}
