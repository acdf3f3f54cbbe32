#include "spot_check.h"

#include <stdlib.h>

#include "consult.h"
#include "doubts.h"
#include "lines.h"

struct checking {
    struct build *build;
    struct spot_check *check; /* NULL for a probe */
    unsigned states;          /* a bit for each state whose rows take part */
    size_t candidates, count;
    size_t next_row, passed, taken;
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
    return consult_append_request(((struct checking *)context)->build, tasks, count, false, out);
}

/* ST_MISS ends the run early. */
static status_t take_result(void *context, const struct task_result *result) {
    struct checking *checking = context;
    struct spot_check *check = checking->check;
    struct plan *plan = &checking->build->plan;
    checking->progress.done++;
    TRY(sets_take(checking->build, result->reply, NULL));
    if (!check)
        return ST_OK;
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
    if (check->each)
        check->each(check->context, result, key, how != NULL);
    if (!how || check->each)
        return ST_OK;
    check->differing++;
    if (!check->differs)
        return ST_MISS;
    check->differs(check->context, key, how);
    return ST_OK;
}

static status_t tick(void *context) {
    progress_show(&((struct checking *)context)->progress);
    return ST_OK;
}

static status_t run(struct build *build, struct spot_check *check, unsigned states) {
    struct checking checking = {.build = build, .check = check, .states = states};
    for (unsigned state = 0; state < ROW_STATES; state++)
        checking.candidates += states >> state & 1 ? build->plan.counts[state] : 0;
    checking.count = smaller(check ? check->wanted : 1, checking.candidates);
    if (checking.count == 0)
        return ST_OK;
    checking.progress = progress_begin(build->reporter, "checking", checking.count);
    status_t status =
        pool_run(&build->producer, &(struct feed){checking.count, next_row, append_request, take_result, tick,
                                                  &checking, build->reporter});
    return status == ST_MISS ? ST_OK : status;
}

status_t spot_check_run(struct build *build, struct spot_check *check) {
    return run(build, check, 1U << ROW_UNCHANGED);
}

status_t spot_check_probe(struct build *build) {
    return run(build, NULL, 1U << ROW_WANTED | 1U << ROW_STORED | 1U << ROW_UNCHANGED);
}

struct trial {
    struct build *build;
    size_t row;
    bool is_sent;
    pc_record **value;
};

static bool next_trial(void *context, struct task *task) {
    struct trial *trial = context;
    *task = (struct task){.number = trial->row};
    return !trial->is_sent && (trial->is_sent = true);
}

static status_t append_trial(void *trial, const struct task *tasks, size_t count, struct buffer *out) {
    return consult_append_request(((struct trial *)trial)->build, tasks, count, false, out);
}

static status_t keep_value(void *trial, const struct task_result *result) {
    TRY(sets_take(((struct trial *)trial)->build, result->reply, NULL));
    void *bytes = NULL;
    size_t size = 0;
    status_t status = result->value ? pc_value_pack(result->value, &bytes, &size) : ST_OK;
    if (bytes)
        status = pc_value_unpack((pc_bytes){bytes, size}, ((struct trial *)trial)->value);
    free(bytes);
    return status;
}

static status_t pass_time(void *trial) {
    (void)trial;
    return ST_OK;
}

status_t spot_check_compute(struct build *build, size_t row, pc_record **value) {
    *value = NULL;
    TRY(pool_run(&build->producer,
                 &(struct feed){1, next_trial, append_trial, keep_value, pass_time,
                                &(struct trial){build, row, false, value}, build->reporter}));
    return *value ? ST_OK : fail(ST_BAD_VALUE, "the producer fails on it");
}

static void report(void *build, struct slice key, const char *how) {
    reporter_say(((struct build *)build)->reporter, "%s, computed again: %s", QUOTE(key), how);
}

static void take_strictly(void *context, const struct task_result *result, struct slice key, bool differs) {
    struct build *build = context;
    (void)key;
    if (differs || doubts_refuse(result->reply) != ST_OK)
        plan_mark(&build->plan, result->task, ROW_WANTED);
}

status_t spot_check_for_warnings(struct build *build) {
    struct spot_check check = {.wanted = SIZE_MAX, .each = take_strictly, .context = build};
    return build->options.strict ? spot_check_run(build, &check) : ST_OK;
}

status_t spot_check_on_request(struct build *build) {
    const char *asked = getenv("PHONOCACHE_CHECK");
    int64_t rows;
    if (build->producer.type->calls_function || !asked || !asked[0])
        return ST_OK;
    if (!word_is_integer(slice_of_text(asked), &rows) || rows < 0)
        return fail(ST_BAD_ARGUMENT, "PHONOCACHE_CHECK takes a number of rows, not %s", QUOTE_TEXT(asked));
    struct spot_check check = {.wanted = (size_t)rows, .differs = report, .context = build};
    TRY(spot_check_run(build, &check));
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
