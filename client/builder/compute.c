/* Feeds a plan's wanted rows to the producer, and stores what comes back. */
#include "build.h"
#include "clock.h"
#include "consult.h"
#include "description.h"
#include "json_fields.h"
#include "pool.h"
#include "text.h"

enum {
    COMMIT_MS = 500,       /* what a killed build loses at most */
    HOPELESS_CRASHES = 20, /* with not one good row, the producer is to blame and not the rows */
};

struct computing {
    struct build *build;
    size_t next_row;
    pc_batch *batch;
    bool uncommitted, annotated;
    uint64_t committed_ms;
    size_t crashes;
    json_t *unknown; /* by code point: {"count", "key"} */
    struct progress progress;
};

static bool next_row(void *context, size_t *row) {
    struct computing *computing = context;
    const struct plan *plan = &computing->build->plan;
    while (computing->next_row < plan_count(plan) && plan_row(plan, computing->next_row)->state != ROW_WANTED)
        computing->next_row++;
    *row = computing->next_row++;
    return *row < plan_count(plan);
}

static status_t append_request(void *context, size_t row, struct buffer *out) {
    return consult_append_request(((struct computing *)context)->build, row, out);
}

static status_t commit(struct computing *computing) {
    struct build *build = computing->build;
    computing->committed_ms = clock_coarse_ms();
    if (!computing->uncommitted)
        return ST_OK;
    computing->uncommitted = false;
    if (build->check_only) {
        pc_batch_free(computing->batch);
        return pc_batch_new(build->dataset, &computing->batch);
    }
    TRY(pc_batch_commit(computing->batch));
    /* A new dataset can take its note only now that it exists. */
    bool first = !computing->annotated;
    computing->annotated = true;
    return first ? build_annotate(build, false) : ST_OK;
}

static void count_unknown(struct computing *computing, const json_t *code_points, struct slice key) {
    for (size_t i = 0; i < json_array_size(code_points); i++) {
        struct buffer name = {0};
        uint32_t code_point = (uint32_t)json_integer_value(json_array_get(code_points, i));
        buffer_printf(&name, "U+%04X \"", code_point);
        utf8_append(&name, code_point);
        buffer_append_text(&name, "\"");
        if (!json_object_get(computing->unknown, buffer_text(&name)))
            json_object_set_new(computing->unknown, buffer_text(&name),
                                json_pack("{s:i, s:s%}", "count", 0, "key", key.data, key.size));
        json_t *count = json_object_get(json_object_get(computing->unknown, buffer_text(&name)), "count");
        json_integer_set(count, json_integer_value(count) + 1);
        buffer_fini(&name);
    }
}

static size_t weight(const pc_value *value) {
    if (value->kind == PC_ARRAY)
        return pc_array_count(&value->as.array) * pc_dtype_size(value->as.array.dtype);
    size_t size = value->kind == PC_STRING || value->kind == PC_BYTES ? value->as.bytes.size : 1;
    for (size_t i = 0; kind_has_children(value->kind) && i < value->as.children.count; i++)
        size += weight(&value->as.children.items[i]);
    return size;
}

static status_t settle_row(struct computing *computing, size_t row, const struct task_result *result) {
    struct build *build = computing->build;
    struct slice key;
    TRY(plan_load(&build->plan, row, &key, NULL));
    count_unknown(computing, json_object_get(result->reply, "unknown"), key);
    computing->progress.done++;
    if (!result->value)
        return plan_reject(&build->plan, row, result->error);
    status_t status =
        pc_batch_add(computing->batch, (pc_query){{key.data, key.size}, &plan_row(&build->plan, row)->source},
                     result->value);
    if (status == ST_BAD_VALUE)
        return plan_reject(&build->plan, row, failure_cause());
    TRY(status);
    pc_batch_add_time(computing->batch, result->seconds);
    plan_mark(&build->plan, row, ROW_STORED);
    computing->uncommitted = true;
    computing->progress.bytes += weight(result->value);
    return pc_batch_full(computing->batch) ? commit(computing) : ST_OK;
}

static status_t take_result(void *context, const struct task_result *result) {
    struct computing *computing = context;
    struct build *build = computing->build;
    build->computed++;
    size_t row = result->task;
    do
        TRY(settle_row(computing, row, result));
    while ((row = plan_row(&build->plan, row)->next_twin));
    computing->crashes += result->crashed;
    if (computing->crashes >= HOPELESS_CRASHES && build_records(build) == 0)
        return fail(ST_IO, "the producer has failed on each of its first %d rows; try it by itself",
                    HOPELESS_CRASHES);
    return ST_OK;
}

static status_t tick(void *context) {
    struct computing *computing = context;
    progress_show(&computing->progress);
    return clock_coarse_ms() - computing->committed_ms >= COMMIT_MS ? commit(computing) : ST_OK;
}

static void report_unknown(json_t *unknown, const struct reporter *reporter) {
    for (void *at = json_object_iter(unknown); at; at = json_object_iter_next(unknown, at)) {
        uint64_t count = field_number(json_object_iter_value(at), "count");
        reporter_say(reporter,
                     "warning: the symbol table lacks %s, which was left out %ju time%s, first in %s",
                     json_object_iter_key(at), (uintmax_t)count, plural(count),
                     QUOTE_TEXT(field_text(json_object_iter_value(at), "key")));
    }
}

status_t build_compute(struct build *build) {
    struct plan *plan = &build->plan;
    if (plan->counts[ROW_WANTED] == 0)
        return ST_OK;
    TRY(build_annotate(build, false));
    struct computing computing = {.build = build, .committed_ms = clock_coarse_ms()};
    computing.progress = progress_begin(build->reporter, "computing", plan->counts[ROW_WANTED]);
    if (!build->inputs.uses_key)
        TRY(plan_link_twins(plan));
    TRY(pc_batch_new(build->dataset, &computing.batch));
    computing.unknown = json_object();
    reporter_stage(build->reporter, STAGE_COMPUTING);
    status_t status =
        pool_run(&build->producer, &(struct feed){plan->counts[ROW_WANTED], next_row, append_request,
                                                  take_result, tick, &computing, build->reporter});
    /* What was computed is kept, whatever ended the run. */
    struct failure failure;
    failure_save(&failure, status);
    status = commit(&computing);
    report_unknown(computing.unknown, build->reporter);
    if (status != ST_OK && reporter_is_interrupted(build->reporter))
        reporter_say(build->reporter, "the last rows could not be stored: %s", failure_text());
    reporter_stage(build->reporter, STAGE_COMPUTED);
    json_decref(computing.unknown);
    pc_batch_free(computing.batch);
    return failure.code == ST_OK ? status : failure_restore(&failure);
}
