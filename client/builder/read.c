/* From manifests to a plan. */
#include "build.h"
#include "record.h"

struct reading {
    struct build *build;
    struct manifest *manifest;
    size_t number;
    bool bound;
    struct buffer request;
    struct progress progress;
};

static status_t add_row(struct reading *reading, const struct manifest_row *found) {
    struct build *build = reading->build;
    struct row row = {.manifest = reading->number % PLAN_MAX_MANIFESTS, .line = (uint32_t)found->line};
    if (build->producer.type->brings_rows)
        row.line = 0;
    bool has_key = record_check_key(found->key) == ST_OK;
    status_t status = has_key ? ST_OK : ST_BAD_VALUE;
    if (found->problem)
        status = fail(ST_BAD_VALUE, "%s", found->problem);
    if (status == ST_OK && !reading->bound) {
        TRY(inputs_bind(&build->inputs, reading->manifest, found));
        reading->bound = true;
    }
    reading->request.size = 0;
    if (status == ST_OK)
        status = inputs_make(&build->inputs, found, &reading->request, &row.source);
    if (status != ST_BAD_VALUE)
        TRY(status);
    TRY(plan_add(&build->plan, row, has_key ? found->key : NO_SLICE, buffer_slice(&reading->request)));
    return status == ST_OK ? ST_OK : plan_reject(&build->plan, plan_count(&build->plan) - 1, failure_text());
}

static status_t read_manifest(struct reading *reading, const char *path) {
    const struct build *build = reading->build;
    struct manifest_options options = {
        .columns = build->options.columns,
        .encoding = build->options.encoding,
        .text_optional = build->producer.type->calls_function,
    };
    const char *listed = json_string_value(json_object_get(build->producer.hello, "manifest"));
    TRY(manifest_new(listed ? listed : path, &options, &reading->manifest));
    if (!listed)
        reporter_say(build->reporter, "%s: %s", strcmp(path, "-") == 0 ? "stdin" : path,
                     manifest_layout(reading->manifest));
    reading->bound = false;
    status_t status;
    for (struct manifest_row row; (status = manifest_next(reading->manifest, &row)) == ST_OK;) {
        if (!build->shard.count || shard_admit(&reading->build->shard, row.key, row.text))
            TRY(add_row(reading, &row));
        reading->progress.done++;
        progress_show(&reading->progress);
    }
    return status == ST_MISS ? ST_OK : status;
}

status_t build_read(struct build *build) {
    struct reading reading = {.build = build, .progress = progress_begin(build->reporter, "reading", 0)};
    status_t status = ST_OK;
    for (; status == ST_OK && reading.number < json_array_size(build->plan.manifests); reading.number++) {
        const char *path = json_string_value(json_array_get(build->plan.manifests, reading.number));
        reading.manifest = NULL;
        status = read_manifest(&reading, path ? path : "");
        manifest_free(reading.manifest);
    }
    buffer_fini(&reading.request);
    TRY(status);
    /* With --prune or in a rebuild, an empty manifest would otherwise empty the dataset. */
    if (reading.progress.done == 0)
        return fail(ST_BAD_VALUE, "the manifest has no rows");
    TRY(plan_settle_duplicates(&build->plan));
    /* So would a mistyped --audio, as bad rows lose their records. A shard's few rows prove nothing. */
    if (!build->shard.count && build->plan.counts[ROW_WANTED] == 0)
        return fail(ST_BAD_VALUE,
                    "every row is bad, so nothing was changed; check the manifest and the options");
    return ST_OK;
}
