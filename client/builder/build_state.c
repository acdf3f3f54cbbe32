#include "build_state.h"

#include <stdlib.h>

#include "json_fields.h"
#include "text.h"

/* For a producer that brings its rows. A rebuild does this part again, and computes it. */
static struct formatted take_part(struct build *build) {
    const json_t *hello = build->producer.hello;
    build->inputs.audio_pattern = json_string_value(json_object_get(hello, "audio"));
    json_object_set(json_object_get(build->recipe, "options"), "part", json_object_get(hello, "part"));
    json_object_del(json_object_get(build->recipe, "options"), "adopt");
    build->options = recipe_options(build->recipe);
    return text_format("%s/%s", build->producer.type->option, field_text(hello, "part"));
}

status_t build_init(struct build *build, pc_cache *cache, const struct build_request *request,
                    const char *name, json_t *recipe) {
    *build = (struct build){.cache = cache,
                            .request = request,
                            .reporter = request->reporter,
                            .recipe = json_incref(recipe),
                            .options = recipe_options(recipe),
                            .check_only = request->check_only || request->dry_run};
    clock_gettime(CLOCK_REALTIME, &build->sets.began);
    file_sources_hold(cache);
    build->skip_bad = build->options.skip_bad != NULL;
    pc_dataset_options options;
    TRY(value_options_read(&build->options.values, &options));
    if (build->options.coqui && json_object_get(recipe, "depends"))
        return fail(ST_BAD_ARGUMENT,
                    "--depends does not go with --coqui, whose trainer could not find the result");
    if (build->options.coqui && (options.tolerance > 0 || options.field_tolerances))
        return fail(ST_BAD_ARGUMENT,
                    "--tolerance does not go with --coqui, whose trainer could not find the result");
    TRY(producer_init(&build->producer, &build->options, cache, request));
    inputs_warn_of_unused_settings(&build->producer, build->reporter);
    build->inputs = (struct inputs){.producer = &build->producer, .audio_pattern = build->options.audio};
    struct formatted own_name;
    if (build->producer.type->brings_rows) {
        own_name = take_part(build);
        name = own_name.text;
    }
    TRY(uses_init(&build->uses, &build->producer, recipe, false));
    SCOPED_MEMORY char *config = uses_config(&build->uses, &build->producer);
    options.config = config;
    TRY(config ? pc_dataset_new(cache, name, &options, &build->dataset) : fail_memory());
    builds_ignore(build->dataset);
    TRY(pc_cache_ping(cache));
    TRY(plan_init(&build->plan, json_object_get(recipe, "manifests"), build->reporter));
    build->plan.host = request->host;
    return ST_OK;
}

status_t build_open_variant(const struct build *build, const char *config, pc_dataset_options options,
                            pc_dataset **dataset) {
    options.size = sizeof options;
    options.config = config;
    return config ? pc_dataset_new(build->cache, pc_dataset_name(build->dataset), &options, dataset)
                  : fail_memory();
}

status_t build_reopen(struct build *build, char *config) {
    SCOPED_MEMORY char *owned = config;
    pc_dataset_options options;
    pc_dataset *dataset;
    TRY(value_options_read(&build->options.values, &options));
    TRY(build_open_variant(build, owned, options, &dataset));
    builds_ignore(dataset);
    pc_dataset_free(build->dataset);
    build->dataset = dataset;
    return ST_OK;
}

bool build_is_sibling(const struct build *build, const json_t *entry) {
    const json_t *recipes[] = {build->recipe, json_object_get(json_object_get(entry, "build"), "recipe")};
    json_auto_t *ours = uses_portable_config(producer_config(&build->producer), build->recipe);
    for (size_t i = 0; i < COUNT_OF(recipes); i++) {
        json_auto_t *theirs =
            uses_portable_config(json_dumps(json_object_get(entry, "config"), 0), recipes[i]);
        if (json_equal(ours, theirs))
            return true;
    }
    return false;
}

void build_set_function(struct build *build, struct function function) {
    checker_free(build->checker);
    build->checker = NULL;
    json_decref(build->function.facts);
    build->function = function;
}

json_t *build_evidence(struct build *build) {
    return build->sets.known ? sets_evidence(&build->sets) : evidence_new(&build->function);
}

struct origin build_origin(const struct build *build, struct path *room) {
    const char *project = field_text(build->function.facts, "project");
    const char *directory = field_text(build->function.facts, "directory");
    *room = directory[0] ? path_format("%s", directory)
                         : path_format("%s/", field_text(build->recipe, "directory"));
    return (struct origin){build->cache, project[0] ? project : room->text, room->text, NULL};
}

void build_fini(struct build *build) {
    file_sources_hold(NULL);
    pc_batch_free(build->batch);
    pc_dataset_free(build->dataset);
    plan_fini(&build->plan);
    plan_fini(&build->witnesses);
    json_decref(build->listing.head);
    free(build->listing.tag);
    buffer_fini(&build->listing.manifests);
    buffer_fini(&build->listing.handed);
    free(build->corpus);
    uses_fini(&build->uses);
    checker_free(build->checker);
    json_decref(build->choice);
    json_decref(build->published);
    pc_key_list_free(build->dropped);
    sets_fini(&build->sets);
    json_decref(build->function.facts);
    inputs_fini(&build->inputs);
    producer_fini(&build->producer);
    json_decref(build->recipe);
}

static bool is_complete(const struct build *build) {
    return build->plan.counts[ROW_REJECTED] == 0 || build->skip_bad;
}

char *build_note(const struct build *build, bool finished) {
    json_auto_t *note = json_pack(
        "{s:b, s:I, s:I, s:I, s:O}", "complete", finished && is_complete(build) && build->shard.count <= 1,
        "rows", (json_int_t)plan_count(&build->plan), "records", (json_int_t)build_records(build), "rejected",
        (json_int_t)build->plan.counts[ROW_REJECTED], "recipe", build->recipe);
    if (build->request->host)
        json_object_del(note, "recipe");
    if (build->request->origin.program && build->listing.is_kept)
        json_object_set_new(note, "program",
                            json_pack("{s:o, s:s, s:s, s:s*}", "words",
                                      json_loads(build->request->origin.program, 0, NULL), "directory",
                                      field_text(build->recipe, "directory"), "tag", build->listing.tag,
                                      "python_path", getenv("PYTHONPATH")));
    char *text = json_dumps(note, JSON_COMPACT);
    if (text)
        return text;
    if (finished)
        reporter_say(build->reporter,
                     "a path or an option is not UTF-8, so no recipe is stored for `rebuild`");
    json_object_del(note, "recipe");
    return json_dumps(note, JSON_COMPACT);
}

status_t build_annotate(const struct build *build, bool finished) {
    if (build->check_only || build->leaves_note || pc_dataset_draft(build->dataset))
        return ST_OK;
    SCOPED_MEMORY char *note = build_note(build, finished);
    status_t status = note ? pc_dataset_annotate(build->dataset, note) : fail_memory();
    return status == ST_NO_DATASET || status == ST_DENIED ? ST_OK : status;
}

void build_advance(const struct build *build) {
    const struct build_host *host = build->request->host;
    const size_t *counts = build->plan.counts;
    if (host)
        host->advance(host->context,
                      build->rows_read - counts[ROW_WANTED] - counts[ROW_TWIN] - counts[ROW_WAITING],
                      build->computed, build->has_more_rows ? 0 : build->rows_read);
}

void build_summarize(const struct build *build) {
    const size_t *counts = build->plan.counts;
    struct build_summary summary = {.dataset = build->dataset,
                                    .rows = plan_count(&build->plan),
                                    .stored = counts[ROW_STORED],
                                    .unchanged = counts[ROW_UNCHANGED] + counts[ROW_LACKING],
                                    .repeated = counts[ROW_REPEATED],
                                    .rejected = counts[ROW_REJECTED],
                                    .computed = build->computed,
                                    .pruned = build->pruned,
                                    .reasons = build->request->dry_run ? build->reasons : NULL,
                                    .tag = !build->request->expects_others ? build->listing.tag : NULL,
                                    .head = build->listing.is_kept ? build->listing.head : NULL,
                                    .handed = buffer_slice(&build->listing.handed)};
    build->request->summary(build->request->context, &summary);
}

/* A mistyped option would otherwise empty the build. A shard's few rows prove nothing. */
status_t build_check_any_good(const struct build *build) {
    if (!build->shard.count && build->plan.first == 0 && !build_records(build) &&
        !build->plan.counts[ROW_WANTED])
        return fail(ST_BAD_VALUE, "every row is bad, so nothing was changed; check the %s and the options",
                    build->request->host ? "rows" : "manifest");
    return ST_OK;
}

status_t build_verdict(const struct build *build) {
    size_t rejected = build->plan.counts[ROW_REJECTED];
    /* A host has been told of each, and judges for itself. */
    if (is_complete(build) || build->request->host)
        return ST_OK;
    return fail(ST_BAD_VALUE, "%zu bad row%s; fix what is listed above, or pass --skip-bad to do without",
                rejected, plural(rejected));
}
