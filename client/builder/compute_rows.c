/* Feeds a plan's wanted rows to the producer, and stores what comes back. */
#include "batches.h"
#include "clock.h"
#include "description.h"
#include "json_fields.h"
#include "listing.h"
#include "padding.h"
#include "program_variant.h"
#include "python_worker.h"
#include "row_warnings.h"
#include "steps.h"
#include "worker_pool.h"

enum {
    COMMIT_MS = 500,       /* what a killed build loses at most */
    HOPELESS_CRASHES = 20, /* with not one good row, the producer is to blame and not the rows */
};

struct computing {
    struct build *build;
    struct batches batches;
    struct row_warnings warned;
    struct buffer code, trace; /* of the latest result */
    bool uncommitted;
    uint64_t committed_ms;
    /* After either of these, only the rows that the workers have in hand are computed. */
    json_t *refusal; /* a worker's reply */
    bool is_padding_found;
    size_t crashes;
    struct progress progress;
};

static bool next_row(void *context, struct task *task) {
    struct computing *computing = context;
    bool is_ending = computing->refusal || computing->is_padding_found;
    return !(is_ending && computing->batches.left == 0) && batches_next(&computing->batches, task);
}

static status_t append_request(void *context, const struct task *tasks, size_t count, struct buffer *out) {
    return build_append_request(((struct computing *)context)->build, tasks, count, true, out);
}

/* The records go on their way behind the computing, unless it is to wait for them. */
static status_t commit(struct computing *computing, bool waits) {
    struct build *build = computing->build;
    computing->committed_ms = clock_coarse_ms();
    if (!computing->uncommitted)
        return pc_batch_commit(build->batch);
    computing->uncommitted = false;
    if (build->check_only) {
        pc_batch_free(build->batch);
        return pc_batch_new(build->dataset, &build->batch);
    }
    TRY(listing_open(build, true));
    TRY(variant_store_reads(build));
    /* A new dataset can take its note only once it exists. */
    bool first = !build->has_stored;
    TRY(waits || first ? pc_batch_commit(build->batch) : batch_send(build->batch));
    build->has_stored = true;
    return first ? build_annotate(build, false) : ST_OK;
}

static size_t weight(const pc_value *value) {
    if (value->kind == PC_ARRAY)
        return pc_array_count(&value->as.array) * pc_dtype_size(value->as.array.dtype);
    size_t size = value->kind == PC_STRING || value->kind == PC_BYTES ? value->as.bytes.size : 1;
    for (size_t i = 0; kind_has_children(value->kind) && i < value->as.children.count; i++)
        size += weight(&value->as.children.items[i]);
    return size;
}

/* The worker has given the stored value back, with the trace that it lacked. */
static bool is_unchanged(const struct task_result *result) {
    return json_is_true(json_object_get(result->reply, "is_unchanged"));
}

/* A value from a file that changed meanwhile belongs to neither its old contents nor its new. */
static status_t check_files(struct build *build, struct slice files) {
    for (struct trace_entry file; trace_next(&files, &file);) {
        if (file.kind != NOTE_FILE)
            continue;
        uint64_t now;
        status_t status =
            input_digest(&(struct origin){build->cache, "", "", NULL}, TRACE_FILE, file.name, &now);
        TRY(status == ST_INTERRUPTED ? status : ST_OK);
        if (status != ST_OK || now != file.digest)
            return fail(ST_BAD_VALUE, "its file changed during the build; run it again");
    }
    return ST_OK;
}

static status_t settle_row(struct computing *computing, size_t row, const struct task_result *result) {
    struct build *build = computing->build;
    struct slice key;
    struct slice files;
    TRY(plan_load_files(&build->plan, row, &key, &files));
    status_t status = result->error ? ST_BAD_VALUE : check_files(build, files);
    if (status == ST_OK)
        status = row_warnings_judge(&computing->warned, build, row, key, result->reply);
    computing->progress.done++;
    plan_row(&build->plan, row)->has_failed = status == ST_BAD_VALUE;
    if (status == ST_BAD_VALUE)
        return plan_reject(&build->plan, row, result->error ? result->error : failure_text(), result->reply);
    TRY(status);
    if (!result->value) {
        plan_mark(&build->plan, row, ROW_STORED);
        return ST_OK;
    }
    status =
        batch_add_traced(build->batch, (pc_query){{key.data, key.size}, &plan_row(&build->plan, row)->source},
                         buffer_slice(&computing->trace), result->value);
    if (status == ST_BAD_VALUE)
        return plan_reject(&build->plan, row, failure_cause(), NULL);
    TRY(status);
    pc_batch_add_time(build->batch, result->seconds);
    plan_mark(&build->plan, row, is_unchanged(result) ? ROW_UNCHANGED : ROW_STORED);
    computing->uncommitted = true;
    computing->progress.bytes += weight(result->value);
    return pc_batch_full(build->batch) ? commit(computing, false) : ST_OK;
}

static status_t take_result(void *context, const struct task_result *result) {
    struct computing *computing = context;
    struct build *build = computing->build;
    if (!computing->refusal && json_object_get(result->reply, "refusal"))
        computing->refusal = json_deep_copy(result->reply);
    if (computing->refusal)
        return ST_OK;
    if (padding_is_found(build, result->reply)) {
        computing->is_padding_found = true;
        TRY(padding_forbid(build, result->reply));
    }
    build->computed += !is_unchanged(result);
    computing->code.size = computing->trace.size = 0;
    TRY(sets_take(&build->sets, result->reply, &computing->code));
    struct slice inputs = computing->code.size ? buffer_slice(&computing->code) : result->inputs;
    if (build->checker && result->value) {
        TRY(checker_claim(build->checker, build->dataset));
        TRY(checker_trace(build->checker, build->dataset, inputs, build->row, &computing->trace));
    }
    if (build->listing.is_kept && computing->trace.size)
        trace_append(&computing->trace, (struct trace_entry){.kind = TRACE_BUILT});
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
    build_advance(computing->build);
    return clock_coarse_ms() - computing->committed_ms >= COMMIT_MS ? commit(computing, false) : ST_OK;
}

static status_t refuse(struct build *build, const json_t *reply) {
    if (producer_stores_itself(&build->producer))
        producer_tell_all(&build->producer, "{\"retract\": true}\n");
    else
        TRY(build_drop_stored(build));
    return fail(ST_BAD_VALUE, "%s", field_text(reply, "refusal"));
}

static status_t compute_wanted(struct build *build, bool *is_padding_found) {
    struct plan *plan = &build->plan;
    if (plan->counts[ROW_WANTED] == 0)
        return ST_OK;
    TRY(listing_open(build, false));
    TRY(build_annotate(build, false));
    struct computing computing = {.build = build,
                                  .batches = {.plan = plan,
                                              .batch_size = build->producer.batch_size,
                                              .max_tokens = build->producer.max_tokens},
                                  .committed_ms = clock_coarse_ms()};
    computing.progress = progress_begin(build->reporter, "computing", plan->counts[ROW_WANTED]);
    if (!build->inputs.uses_key && !build->inputs.audio_pattern)
        TRY(plan_link_twins(plan));
    TRY(build->batch ? ST_OK : pc_batch_new(build->dataset, &build->batch));
    reporter_stage(build->reporter, STAGE_COMPUTING);
    status_t status = batches_init(&computing.batches);
    if (status == ST_OK)
        status = pool_run(&build->producer, &(struct feed){plan->counts[ROW_WANTED], next_row, append_request,
                                                           take_result, tick, &computing});
    /* What was computed is kept, whatever ended the run. */
    struct failure failure;
    failure_save(&failure, status);
    bool goes_on = status == ST_OK && build->has_more_rows && build->parts == 1 && !computing.refusal &&
                   !computing.is_padding_found;
    status = commit(&computing, !goes_on);
    row_warnings_report(&computing.warned, build->reporter);
    if (status != ST_OK && reporter_is_interrupted(build->reporter))
        reporter_say(build->reporter, "the last rows could not be stored: %s", failure_text());
    if (computing.refusal)
        failure_save(&failure, refuse(build, computing.refusal));
    json_decref(computing.refusal);
    *is_padding_found = computing.is_padding_found;
    reporter_stage(build->reporter, STAGE_COMPUTED);
    if (!goes_on) {
        pc_batch_free(build->batch);
        build->batch = NULL;
    }
    buffer_fini(&computing.code);
    buffer_fini(&computing.trace);
    batches_fini(&computing.batches);
    return failure.code == ST_OK ? status : failure_restore(&failure);
}

status_t build_compute(struct build *build) {
    for (;;) {
        bool is_padding_found = false;
        TRY(compute_wanted(build, &is_padding_found));
        if (!is_padding_found)
            return ST_OK;
        TRY(padding_drop(build));
    }
}
