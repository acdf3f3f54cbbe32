/* `rebuild`: fills a draft from the stored recipe, and swaps it in. */
#include <inttypes.h>

#include "canonical.h"
#include "carry_over.h"
#include "config_diff.h"
#include "daemon_view.h"
#include "identity.h"
#include "listing.h"
#include "program_variant.h"
#include "publishing.h"
#include "python_worker.h"
#include "row_check.h"
#include "steps.h"
#include "variants.h"

/* Puts the build on a draft, which it continues only if the same script left it. `variant` gets its handle.
 */
static status_t begin(struct build *build, bool restart, pc_dataset **variant) {
    struct formatted resume = text_format("script %.64s", field_text(build->producer.hello, "stamp"));
    if (restart) {
        SCOPED_DATASET *old = NULL;
        TRY(pc_rebuild_begin(build->dataset, NULL, &old));
        TRY(pc_rebuild_discard(old));
    }
    pc_dataset *draft;
    TRY(pc_rebuild_begin(build->dataset, resume.text, &draft));
    *variant = build->dataset;
    build->dataset = draft;
    build->sets.is_for_draft = true;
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
    SCOPED_BUFFER old = {0};
    SCOPED_BUFFER differences = {0};
    canonical_append(&old, json_object_get(entry, "config"));
    config_diff(&differences, pc_dataset_config(build->dataset), buffer_text(&old));
    reporter_say(build->reporter,
                 "the recipe now gives another config (%s), so the result is the new variant @%.*s; @%.*s "
                 "stays until you flush it",
                 buffer_text(&differences), SHORT_FINGERPRINT_LENGTH, fingerprint, SHORT_FINGERPRINT_LENGTH,
                 field_text(entry, "fingerprint"));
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
    json_auto_t *evidence = build_evidence(build);
    if (json_object_set(evidence, BUILDS_KEY, heads) != 0)
        return fail_memory();
    reporter_stage(build->reporter, STAGE_SWAPPING);
    SCOPED_MEMORY char *note = build_note(build, true);
    TRY(publishing_swap(build, note, evidence));
    TRY(variant_set_evidence(build->dataset, evidence));
    tell_what_changed(build, entry);
    if (carried)
        reporter_say(build->reporter,
                     "kept %zu record%s from puts or from rows that the recipe cannot compute", carried,
                     plural(carried));
    return ST_OK;
}

static status_t replace(struct build *build, const json_t *entry) {
    /* Doing without bad rows once is no leave to lose others later. */
    if (!json_object_get(json_object_get(view_own_recipe(entry), "options"), "skip-bad")) {
        json_object_del(json_object_get(build->recipe, "options"), "skip-bad");
        build->options = recipe_options(build->recipe);
    }
    TRY(build_read(build));
    TRY(build_settle_lacking(build, false));
    TRY(build_verdict(build));
    TRY(variant_choose(build, entry));
    TRY(python_choose_variant(build, entry));
    SCOPED_DATASET *variant = NULL;
    TRY(begin(build, build->request->restart, &variant));
    TRY(build_skip_unchanged(build));
    TRY(row_check_for_warnings(build));
    if (build_records(build))
        reporter_say(build->reporter,
                     "resuming with %zu records of an interrupted rebuild; --restart would discard them",
                     build_records(build));
    status_t status = build_compute(build);
    if (status == ST_OK)
        status = variant_settle(build);
    if (status == ST_OK) {
        TRY(build_drop_old(build, false));
        TRY(build_drop_unplanned(build));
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
    return swap(build, variant, entry);
}

static status_t rebuild(pc_cache *cache, const struct build_request *request, const json_t *entry) {
    json_auto_t *recipe = NULL;
    SCOPED_BUILD build = {0};
    TRY(recipe_new(request, view_own_recipe(entry), &recipe));
    TRY(recipe_enter(recipe));
    if (!request->manifest_count) {
        if (recipe_reads_pipe(recipe))
            return fail(
                ST_BAD_VALUE,
                "it was built from a pipe; give the manifest again, as in `phonocache rebuild NAME -`");
        TRY(carry_over_manifests(recipe, entry));
    }
    TRY(build_init(&build, cache, request, field_text(entry, "name"), recipe));
    TRY(listing_init(&build));
    return replace(&build, entry);
}

static status_t find_entry(pc_cache *cache, const char *name, json_t **entry) {
    SCOPED_DATASET *dataset = NULL;
    TRY(view_dataset(cache, name, &dataset));
    return view_entry(cache, dataset, entry);
}

status_t builder_rebuild(pc_cache *cache, const struct build_request *request) {
    json_auto_t *entry = NULL;
    TRY(find_entry(cache, request->name, &entry));
    if (!entry)
        return fail(ST_NO_DATASET,
                    "dataset %s has no recipe on this node, as a remote holds no commands; run its "
                    "`phonocache build` here first, which computes only what is missing",
                    QUOTE_TEXT(request->name));
    if (!view_own_recipe(entry))
        return recipe_refuse(entry, request->reporter);
    status_t status = rebuild(cache, request, entry);
    return status == ST_BAD_VALUE ? fail(status, "%s. The old records stay in service", failure_text())
                                  : status;
}
