/* A build of Python code takes its rows in turns: round by round if a host brings them, and part by part if a
 * launcher has started several ranks on this machine.
 *
 * Each rank begins with its own part and then looks at all the others, under a lock for each. So every row
 * is computed once, every rank ends with all of them stored, and none waits for a rank that never comes. */
#include "json_fields.h"
#include "key_conflicts.h"
#include "record.h"
#include "steps.h"

/* A turn may take days. */
#define TURN_SECONDS 1e8

static size_t count_parts(const struct build *build) {
    bool is_alone = build->shard.count || build->check_only || producer_stores_itself(&build->producer);
    return is_alone ? 1 : build->producer.rank.count;
}

/* Rows with equal inputs stay together, since they are computed once. */
static bool has_row(const struct build *build, size_t row) {
    const struct row *found = plan_row(&build->plan, row);
    const uint8_t *digest = build->inputs.uses_key ? found->key_digest : found->source.digest;
    return build->parts <= 1 || load_le(digest, 8) % build->parts == build->part;
}

static status_t take_turn(struct build *build) {
    struct plan *plan = &build->plan;
    for (size_t i = plan->first; i < plan_count(plan); i++)
        if (plan_row(plan, i)->state == ROW_WAITING && has_row(build, i))
            plan_mark(plan, i, ROW_WANTED);
    TRY(build_skip_unchanged(build));
    TRY(plan->first ? conflicts_check(build) : ST_OK);
    TRY(build_compute(build));
    build_advance(build);
    return ST_OK;
}

static status_t run_round(struct build *build, size_t round) {
    struct plan *plan = &build->plan;
    for (size_t i = plan->first; i < plan_count(plan); i++)
        if (plan_row(plan, i)->state == ROW_WANTED)
            plan_mark(plan, i, ROW_WAITING);
    if (build->parts == 1)
        return take_turn(build);
    for (size_t i = 0; i < build->parts; i++) {
        build->part = (build->producer.rank.index + i) % build->parts;
        HELD_LOCK *turn = NULL;
        TRY(cache_lock(build->cache,
                       FORMAT("part %zu of %zu in round %zu of %s@%s", build->part, build->parts, round,
                              pc_dataset_name(build->dataset), pc_dataset_fingerprint(build->dataset)),
                       TURN_SECONDS, &turn));
        TRY(take_turn(build));
    }
    return ST_OK;
}

static status_t run_rounds(struct build *build) {
    for (size_t round = 0;; round++) {
        TRY(run_round(build, round));
        if (!build->has_more_rows)
            return ST_OK;
        TRY(build_read(build));
        TRY(build_settle_lacking(build, true));
    }
}

/* ---- A dry run counts what would be computed, and why ---- */

struct counting {
    struct build *build;
    const struct row *row;
    bool is_new_variant;
};

static status_t count_row(void *context, size_t index, const struct record *head) {
    (void)index;
    const struct counting *counting = context;
    enum reason reason = counting->is_new_variant ? REASON_VARIANT : REASON_NEW;
    if (head)
        reason = record_has_source(head, slice_of(&counting->row->source, sizeof(pc_source))) ? REASON_INPUT
                                                                                              : REASON_ROW;
    counting->build->reasons[reason]++;
    return ST_OK;
}

static status_t has_only_other_variants(struct build *build, bool *is_new) {
    json_auto_t *entries = NULL;
    uint64_t records;
    TRY(pc_dataset_count(build->dataset, &records));
    TRY(records ? ST_OK : variants_list(build->cache, pc_dataset_name(build->dataset), true, &entries));
    *is_new = false;
    for (size_t i = 0; i < json_array_size(entries); i++)
        *is_new |= field_number(json_array_get(entries, i), "records") > 0;
    return ST_OK;
}

static status_t count_round(struct counting *counting) {
    struct plan *plan = &counting->build->plan;
    for (size_t i = plan->first; i < plan_count(plan); i++) {
        struct slice key;
        if ((counting->row = plan_row(plan, i))->state != ROW_WANTED)
            continue;
        TRY(plan_load(plan, i, &key, NULL));
        status_t status =
            counting->is_new_variant
                ? count_row(counting, 0, NULL)
                : dataset_visit_heads(counting->build->dataset, &(pc_query){.key = {key.data, key.size}}, 1,
                                      count_row, counting);
        TRY(unless(ST_NO_DATASET, status));
        plan_mark(plan, i, ROW_STORED);
    }
    return ST_OK;
}

static status_t dry_run(struct build *build) {
    struct counting counting = {.build = build};
    TRY(has_only_other_variants(build, &counting.is_new_variant));
    TRY(count_round(&counting));
    while (build->has_more_rows) {
        TRY(build_read(build));
        TRY(build_skip_unchanged(build));
        TRY(build_settle_lacking(build, true));
        TRY(count_round(&counting));
    }
    return ST_OK;
}

status_t build_run_rounds(struct build *build) {
    if (build->request->dry_run)
        return dry_run(build);
    if (!build->request->host && !(build->choice && count_parts(build) > 1))
        return build_compute(build);
    build->parts = count_parts(build);
    struct failure rounds;
    failure_save(&rounds, run_rounds(build));
    /* What was computed is kept, whatever ended the rounds. */
    status_t status = build->batch ? pc_batch_commit(build->batch) : ST_OK;
    return rounds.code == ST_OK ? status : failure_restore(&rounds);
}
