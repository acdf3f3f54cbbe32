#include "row_check.h"

#include <stdlib.h>

#include "doubts.h"
#include "lines.h"
#include "python_worker.h"

struct checking {
    struct build *build;
    unsigned states; /* a bit for each state whose rows take part */
    size_t candidates, count;
    size_t next_row, passed, taken;
    struct row_check *check; /* NULL unless the values are compared */
    pc_record **value;       /* NULL unless the value is kept */
    struct progress progress;
};

/* The middle one of each of `count` equal stretches. */
static bool next_row(void *context, struct task *task) {
    struct checking *checking = context;
    const struct plan *plan = &checking->build->plan;
    if (checking->taken == checking->count)
        return false;
    size_t place = (checking->taken++ * checking->candidates + checking->candidates / 2) / checking->count;
    while (checking->passed <= place) {
        *task = (struct task){.number = checking->next_row++};
        checking->passed += checking->states >> plan_row(plan, task->number)->state & 1;
    }
    return true;
}

static status_t append_request(void *context, const struct task *tasks, size_t count, struct buffer *out) {
    return build_append_request(((struct checking *)context)->build, tasks, count, false, out);
}

/* ST_MISS ends the run early. */
static status_t compare(const struct checking *checking, const struct task_result *result) {
    struct row_check *check = checking->check;
    struct plan *plan = &checking->build->plan;
    struct slice key;
    TRY(plan_load(plan, result->task, &key, NULL));
    pc_record *record;
    status_t status =
        pc_get(checking->build->dataset,
               (pc_query){{key.data, key.size}, &plan_row(plan, result->task)->source}, &record);
    /* A record that has gone or is damaged says nothing about the producer. */
    if (status != ST_OK)
        return status == ST_MISS || status == ST_CORRUPT ? ST_OK : status;
    const char *how = result->value ? value_compare(pc_record_value(record), result->value,
                                                    tolerance_of(checking->build->dataset))
                                    : result->error;
    pc_record_free(record);
    check->checked++;
    if (check->is_strict && (how || doubts_refuse(result->reply) != ST_OK))
        plan_mark(plan, result->task, ROW_WANTED);
    if (!how || check->is_strict)
        return ST_OK;
    check->differing++;
    if (!check->differs)
        return ST_MISS;
    check->differs(check->context, key, how);
    return ST_OK;
}

static status_t keep_value(const pc_value *value, pc_record **kept) {
    void *bytes;
    size_t size;
    TRY(pc_value_pack(value, &bytes, &size));
    status_t status = pc_value_unpack((pc_bytes){bytes, size}, kept);
    free(bytes);
    return status;
}

static status_t take_result(void *context, const struct task_result *result) {
    struct checking *checking = context;
    checking->progress.done++;
    TRY(sets_take(&checking->build->sets, result->reply, NULL));
    if (checking->check)
        return compare(checking, result);
    return checking->value && result->value ? keep_value(result->value, checking->value) : ST_OK;
}

static status_t tick(void *context) {
    struct checking *checking = context;
    if (checking->progress.reporter)
        progress_show(&checking->progress);
    return ST_OK;
}

static status_t run_pool(struct checking *checking) {
    struct feed feed = {checking->count, next_row, append_request, take_result, tick, checking};
    return unless(ST_MISS, pool_run(&checking->build->producer, &feed));
}

static status_t run(struct build *build, struct row_check *check, unsigned states) {
    struct checking checking = {.build = build, .check = check, .states = states};
    for (unsigned state = 0; state < ROW_STATES; state++)
        checking.candidates += states >> state & 1 ? build->plan.counts[state] : 0;
    checking.count = smaller(check ? check->wanted : 1, checking.candidates);
    if (checking.count == 0)
        return ST_OK;
    checking.progress = progress_begin(build->reporter, "checking", checking.count);
    return run_pool(&checking);
}

status_t row_check_run(struct build *build, struct row_check *check) {
    return run(build, check, 1U << ROW_UNCHANGED);
}

status_t row_check_probe(struct build *build) {
    return run(build, NULL, 1U << ROW_WANTED | 1U << ROW_STORED | 1U << ROW_UNCHANGED);
}

status_t row_check_compute(struct build *build, size_t row, pc_record **value) {
    *value = NULL;
    TRY(run_pool(&(struct checking){build, .states = ~0U, .candidates = 1, .count = 1, .next_row = row,
                                    .value = value}));
    return *value ? ST_OK : fail(ST_BAD_VALUE, "the producer fails on it");
}

static void report(void *build, struct slice key, const char *how) {
    reporter_say(((struct build *)build)->reporter, "%s, computed again: %s", QUOTE(key), how);
}

status_t row_check_for_warnings(struct build *build) {
    struct row_check check = {.wanted = SIZE_MAX, .is_strict = true};
    return build->options.strict ? row_check_run(build, &check) : ST_OK;
}

status_t row_check_on_request(struct build *build) {
    const char *asked = getenv("PHONOCACHE_CHECK");
    int64_t rows;
    if (build->producer.type->calls_function || !asked || !asked[0])
        return ST_OK;
    if (!word_is_integer(slice_of_text(asked), &rows) || rows < 0)
        return fail(ST_BAD_ARGUMENT, "PHONOCACHE_CHECK takes a number of rows, not %s", QUOTE_TEXT(asked));
    struct row_check check = {.wanted = (size_t)rows, .differs = report, .context = build};
    TRY(row_check_run(build, &check));
    if (check.differing)
        return fail(ST_BAD_VALUE,
                    "PHONOCACHE_CHECK: the producer now gives other values for %zu of %zu unchanged rows, so "
                    "nothing was stored; name what has changed with --depends, or run `phonocache rebuild`",
                    check.differing, check.checked);
    if (check.checked)
        reporter_say(build->reporter, "PHONOCACHE_CHECK: computed %zu row%s again, and none differs",
                     check.checked, plural(check.checked));
    return ST_OK;
}
