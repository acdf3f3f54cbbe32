/* A build's start, its notes and its report. */
#include "build.h"

#include <stdlib.h>

#include "daemon_view.h"
#include "identity.h"
#include "terminal/console.h"
#include "text.h"

status_t build_init(struct build *build, pc_cache *cache, const char *name, json_t *recipe) {
    *build = (struct build){.cache = cache, .recipe = recipe};
    recipe_options(recipe, &build->options);
    build->skip_bad = option_given(&build->options, "skip-bad");
    pc_dataset_options options;
    TRY(option_dataset(&build->options, &options));
    if (option_given(&build->options, "coqui"))
        TRY(view_point_children(cache));
    TRY(producer_init(&build->producer, &build->options));
    inputs_warn_of_unused_settings(&build->producer);
    build->inputs = (struct inputs){.cache = cache,
                                    .producer = &build->producer,
                                    .audio_pattern = option_value(&build->options, "audio")};
    const json_t *hello = build->producer.hello;
    struct path coqui_name = path_format("coqui/%s", field_text(hello, "part"));
    if (json_object_get(hello, "part")) {
        name = coqui_name.text;
        build->inputs.audio_pattern = json_string_value(json_object_get(hello, "audio"));
        /* A rebuild does this part again, and computes it. */
        json_object_set(json_object_get(recipe, "options"), "part", json_object_get(hello, "part"));
        json_object_del(json_object_get(recipe, "options"), "adopt");
        recipe_options(recipe, &build->options);
    }
    char *config = producer_config(&build->producer);
    options.config = config;
    status_t status = config ? pc_dataset_new(cache, name, &options, &build->dataset) : fail_memory();
    free(config);
    TRY(status);
    TRY(pc_cache_ping(cache));
    return plan_init(&build->plan, json_object_get(recipe, "manifests"));
}

void build_fini(struct build *build) {
    pc_dataset_free(build->dataset);
    plan_fini(&build->plan);
    inputs_fini(&build->inputs);
    producer_fini(&build->producer);
    json_decref(build->recipe);
}

static bool is_complete(const struct build *build) {
    return build->plan.counts[ROW_REJECTED] == 0 || build->skip_bad;
}

char *build_note(const struct build *build, bool finished) {
    json_t *note = json_pack(
        "{s:b, s:I, s:I, s:I, s:O}", "complete", finished && is_complete(build) && build->shard.count <= 1,
        "rows", (json_int_t)plan_count(&build->plan), "records", (json_int_t)build_records(build), "rejected",
        (json_int_t)build->plan.counts[ROW_REJECTED], "recipe", build->recipe);
    json_object_set(note, "stamp",
                    build->old_stamp ? build->old_stamp : json_object_get(build->producer.hello, "stamp"));
    char *text = json_dumps(note, JSON_COMPACT);
    if (!text) {
        if (finished)
            console_say("a path or an option is not UTF-8, so no recipe is stored for `rebuild`");
        json_object_del(note, "recipe");
        text = json_dumps(note, JSON_COMPACT);
    }
    json_decref(note);
    return text;
}

status_t build_annotate(const struct build *build, bool finished) {
    if (build->check_only || pc_dataset_draft(build->dataset))
        return ST_OK;
    char *note = build_note(build, finished);
    status_t status = note ? pc_dataset_annotate(build->dataset, note) : fail_memory();
    free(note);
    return status == ST_NO_DATASET || status == ST_DENIED ? ST_OK : status;
}

void build_print_summary(const struct build *build, bool as_json) {
    const size_t *counts = build->plan.counts;
    const char *name = pc_dataset_name(build->dataset);
    const char *fingerprint = pc_dataset_fingerprint(build->dataset);
    size_t rows = plan_count(&build->plan);
    if (as_json) {
        console_print_json(
            json_pack("{s:s, s:s, s:I, s:I, s:I, s:I, s:I, s:I, s:I}", "name", name, "fingerprint",
                      fingerprint, "rows", (json_int_t)rows, "stored", (json_int_t)counts[ROW_STORED],
                      "unchanged", (json_int_t)counts[ROW_UNCHANGED], "repeated",
                      (json_int_t)counts[ROW_REPEATED], "rejected", (json_int_t)counts[ROW_REJECTED],
                      "computed", (json_int_t)build->computed, "pruned", (json_int_t)build->pruned));
        return;
    }
    struct buffer line = {0};
    text_append_printable(&line, slice_of_text(name));
    buffer_printf(&line,
                  "@%.*s: %zu row%s = %zu %s + %zu unchanged + %zu repeated + %zu rejected; %zu computed",
                  SHORT_FINGERPRINT_LENGTH, fingerprint, rows, plural(rows), counts[ROW_STORED],
                  build->check_only ? "to store" : "stored", counts[ROW_UNCHANGED], counts[ROW_REPEATED],
                  counts[ROW_REJECTED], build->computed);
    if (build->pruned)
        buffer_printf(&line, ", %zu %s", build->pruned, build->check_only ? "to prune" : "pruned");
    console_clear();
    puts(buffer_text(&line));
    fflush(stdout);
    buffer_fini(&line);
}

status_t build_verdict(const struct build *build) {
    size_t rejected = build->plan.counts[ROW_REJECTED];
    if (is_complete(build))
        return ST_OK;
    return fail(ST_BAD_VALUE, "%zu bad row%s; fix what is listed above, or pass --skip-bad to do without",
                rejected, plural(rejected));
}
