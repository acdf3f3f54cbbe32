/* From manifests, or from a host's rows, to a plan. */
#include "lines.h"
#include "lower_case.h"
#include "record.h"
#include "steps.h"

struct reading {
    struct round round; /* first, so that add_hosted() finds the rest */
    struct build *build;
    struct manifest *manifest;
    size_t number;
    bool bound;
    struct progress progress;
};

/* Counts the row into the digest of all rows, and says whether it is this shard's. */
static bool shard_admit(struct shard *shard, struct slice key, struct slice text) {
    shard->rows += checksum_64(text, checksum_64(key, 0));
    return row_shard(key, shard->count) == shard->index;
}

static bool lacks_file(struct slice files) {
    for (struct trace_entry note; trace_next(&files, &note);)
        if (note.kind == NOTE_FILE && !note.digest)
            return true;
    return false;
}

/* `status` is ST_BAD_VALUE for a bad row, with its cause as the failure. */
static status_t enter_row(struct build *build, struct row row, struct slice key, struct slice files,
                          struct slice request, double length, status_t status) {
    if (status != ST_BAD_VALUE)
        TRY(status);
    if (status != ST_OK)
        row.source = (pc_source){0};
    if (build->options.length)
        buffer_append(&build->plan.lengths, &(float){(float)length}, sizeof(float));
    TRY(buffer_status(&build->plan.lengths));
    TRY(plan_add(&build->plan, row, key, files, request));
    if (lacks_file(files))
        plan_mark(&build->plan, plan_count(&build->plan) - 1, ROW_LACKING);
    return status == ST_OK ? ST_OK
                           : plan_reject(&build->plan, plan_count(&build->plan) - 1, failure_text(), NULL);
}

static status_t add_witness(struct build *build, pc_source source, struct slice key, struct slice files,
                            struct slice request) {
    if (record_check_key(key) != ST_OK || lacks_file(files))
        return ST_OK;
    TRY(build->witnesses.file ? ST_OK : plan_init(&build->witnesses, NULL, build->reporter));
    return plan_add(&build->witnesses, (struct row){.source = source}, key, files, request);
}

static status_t make_inputs(struct reading *reading, const struct manifest_row *found) {
    struct inputs *inputs = &reading->build->inputs;
    TRY(reading->bound ? ST_OK : inputs_bind(inputs, reading->manifest, found));
    reading->bound = true;
    return inputs_make(inputs, found);
}

static status_t take_witness(struct reading *reading, const struct manifest_row *found) {
    struct build *build = reading->build;
    const struct row_call *call = &build->inputs.call;
    if (build->rows_read >= WITNESSES || found->problem || !pc_cache_remote(build->cache) ||
        !build->producer.type->calls_function)
        return ST_OK;
    status_t status = make_inputs(reading, found);
    if (status != ST_OK)
        return unless(ST_BAD_VALUE, status);
    return add_witness(build, call->source, found->key, buffer_slice(&call->files),
                       buffer_slice(&call->request));
}

static status_t add_row(struct reading *reading, const struct manifest_row *found) {
    struct build *build = reading->build;
    struct row row = {.manifest = reading->number % PLAN_MAX_MANIFESTS, .line = (uint32_t)found->line};
    if (build->producer.type->brings_rows)
        row.line = 0;
    bool has_key = record_check_key(found->key) == ST_OK;
    status_t status = has_key ? ST_OK : ST_BAD_VALUE;
    if (found->problem)
        status = fail(ST_BAD_VALUE, "%s", found->problem);
    struct row_call *call = &build->inputs.call;
    row_call_clear(call);
    if (status == ST_OK)
        status = make_inputs(reading, found);
    row.source = call->source;
    double length = 0;
    if (status == ST_OK && build->options.length)
        status = inputs_measure(&build->inputs, found, build->options.length, &length);
    return enter_row(build, row, has_key ? found->key : NO_SLICE, buffer_slice(&call->files),
                     buffer_slice(&call->request), length, status);
}

static status_t add_hosted(struct round *round, const struct hosted_row *found) {
    struct reading *reading = (struct reading *)round;
    struct build *build = reading->build;
    if (found->is_witness)
        return found->problem.size
                   ? ST_OK
                   : add_witness(build, found->source, found->key, found->files, found->request);
    struct row row = {.source = found->source, .line = (uint32_t)++build->rows_read};
    if (!shard_admit(&build->shard, found->key, found->text))
        return ST_OK;
    bool has_key = record_check_key(found->key) == ST_OK;
    status_t status = has_key ? ST_OK : ST_BAD_VALUE;
    if (found->problem.size)
        status = fail(ST_BAD_VALUE, "%.*s", (int)found->problem.size, (const char *)found->problem.data);
    return enter_row(build, row, has_key ? found->key : NO_SLICE, found->files, found->request, found->length,
                     status);
}

static status_t read_round(struct reading *reading, const struct build_host *host) {
    struct build *build = reading->build;
    reading->round =
        (struct round){build->producer.hello, build->shard.index, build->shard.count, add_hosted, false};
    build->inputs.uses_key = json_is_true(json_object_get(build->producer.hello, "may_take_key"));
    TRY(host->read_round(host->context, &reading->round));
    build->has_more_rows = !reading->round.is_last;
    return ST_OK;
}

static void tell_layout(const struct reading *reading, const char *path) {
    const struct reporter *reporter = reading->build->reporter;
    reporter_say(reporter, "%s: %s", path, manifest_layout(reading->manifest));
    struct line_cursor notes = {.rest = manifest_notes(reading->manifest)};
    for (struct slice note; notes.rest.size && line_cursor_take(&notes, notes.rest.size, &note);)
        reporter_say(reporter, "%s: %.*s", path, (int)note.size, (const char *)note.data);
}

static void tell_row(const struct reading *reading, const char *path, const struct manifest_row *row) {
    SCOPED_BUFFER text = {0};
    manifest_row_describe(row, &text);
    reporter_say(reading->build->reporter, "%s: the first row has %s", path, buffer_text(&text));
}

static status_t read_manifest(struct reading *reading, const char *path) {
    const struct build *build = reading->build;
    struct manifest_options options = {
        .layout = build->options.layout,
        .columns = build->options.columns,
        .key = build->options.key,
        .encoding = build->options.encoding,
        .text_optional = build->producer.type->calls_function,
        .defers_text_check = build->producer.type->calls_function,
        .wants_phones = build->producer.type->takes_phonemes,
    };
    const char *listed = json_string_value(json_object_get(build->producer.hello, "manifest"));
    TRY(manifest_new(listed ? listed : path, &options, &reading->manifest));
    const char *shown = strcmp(path, "-") == 0 ? "stdin" : path;
    if (!listed)
        tell_layout(reading, shown);
    reading->bound = false;
    bool has_told_row = listed != NULL;
    status_t status;
    for (struct manifest_row row; (status = manifest_next(reading->manifest, &row)) == ST_OK;) {
        if (!has_told_row && (has_told_row = !row.problem))
            tell_row(reading, shown, &row);
        TRY(row.problem ? ST_OK : lower_case_note_row(reading->build, row.text));
        TRY(take_witness(reading, &row));
        if (shard_admit(&reading->build->shard, row.key, row.text))
            TRY(add_row(reading, &row));
        reading->progress.done = ++reading->build->rows_read;
        progress_show(&reading->progress);
    }
    return unless(ST_MISS, status);
}

status_t build_read(struct build *build) {
    struct reading reading = {.build = build, .progress = progress_begin(build->reporter, "reading", 0)};
    build->plan.first = plan_count(&build->plan);
    if (build->request->host)
        TRY(read_round(&reading, build->request->host));
    for (; reading.number < json_array_size(build->plan.manifests); reading.number++) {
        const char *path = json_string_value(json_array_get(build->plan.manifests, reading.number));
        reading.manifest = NULL;
        status_t status = read_manifest(&reading, path ? path : "");
        manifest_free(reading.manifest);
        TRY(status);
    }
    TRY(file_sources_store());
    /* With --prune or in a rebuild, an empty manifest would otherwise empty the dataset. */
    if (build->rows_read == 0)
        return fail(ST_BAD_VALUE, build->request->host ? "there are no rows" : "the manifest has no rows");
    TRY(plan_settle_duplicates(&build->plan));
    return build_check_any_good(build);
}
