#include "turns.h"

#include "rivals.h"

/* A turn may take days. */
#define TURN_SECONDS 1e8

static size_t count_parts(const struct build *build) {
    bool is_alone = build->shard.count || build->check_only || producer_stores_itself(&build->producer);
    return is_alone ? 1 : build->producer.rank.count;
}

bool turns_apply(const struct build *build) {
    return build->request->host || (build->choice && count_parts(build) > 1);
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
    TRY(plan->first ? rivals_check(build) : ST_OK);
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
        struct lock *turn;
        TRY(cache_lock(build->cache,
                       FORMAT("part %zu of %zu in round %zu of %s@%s", build->part, build->parts, round,
                              pc_dataset_name(build->dataset), pc_dataset_fingerprint(build->dataset)),
                       TURN_SECONDS, &turn));
        status_t status = take_turn(build);
        cache_unlock(turn);
        TRY(status);
    }
    return ST_OK;
}

static status_t run_rounds(struct build *build) {
    for (size_t round = 0;; round++) {
        TRY(run_round(build, round));
        if (!build->has_more_rows)
            return ST_OK;
        TRY(build_read(build));
        TRY(rivals_settle_lacking(build, true));
    }
}

status_t turns_run(struct build *build) {
    build->parts = count_parts(build);
    struct failure rounds;
    failure_save(&rounds, run_rounds(build));
    /* What was computed is kept, whatever ended the rounds. */
    status_t status = build->batch ? pc_batch_commit(build->batch) : ST_OK;
    return rounds.code == ST_OK ? status : failure_restore(&rounds);
}
