#include "directory_check.h"

#include <malloc.h>
#include <stdlib.h>

#include "clock.h"
#include "writer.h"

enum { EVERY_MS = 900, QUIET_MS = 1000, CLOSED_EACH_ROUND = 32 };

/* A task of the writer, which alone changes the files. */
struct check {
    struct change change;
    struct core *core;
    struct buffer visits;
};

struct visit {
    struct generation *generation;
    bool is_quiet;
};

static struct check *check_of(struct change *change) {
    return CONTAINER_OF(change, struct check, change);
}

static struct visit *visit_at(const struct check *check, size_t index) {
    return index < check->visits.size / sizeof(struct visit) ? (struct visit *)check->visits.data + index
                                                             : NULL;
}

static void plan_visit(struct check *check, struct generation *generation) {
    struct visit *visit = (void *)buffer_extend(&check->visits, sizeof *visit);
    bool is_quiet = !generation->queued_changes && clock_ms() - generation->committed_ms >= QUIET_MS;
    if (visit)
        *visit = (struct visit){generation_retain(generation), is_quiet};
}

static status_t plan(struct change *change) {
    struct check *check = check_of(change);
    struct core *core = check->core;
    /* Closed generations take turns, as there may be a thousand. Each is also checked when it is opened. */
    size_t rounds = core->variant_count / CLOSED_EACH_ROUND + 1;
    size_t turn = core->check_count++;
    struct variant *variant;
    TAILQ_FOREACH (variant, &core->variants, link) {
        bool has_turn = turn++ % rounds == 0 && variant->on_disk;
        if (has_turn || generation_holds_files(variant->current))
            plan_visit(check, variant->current);
        if (generation_holds_files(variant->draft))
            plan_visit(check, variant->draft);
    }
    return ST_OK;
}

static status_t check_files(struct change *change) {
    const struct check *check = check_of(change);
    TRY(data_directory_check(check->core->options.directory));
    TRY(variant_files_check_listing(check->core->options.directory));
    bool freed = false;
    const struct visit *visit;
    for (size_t i = 0; (visit = visit_at(check, i)); i++) {
        TRY(variant_files_check(&visit->generation->variant->files));
        TRY(environment_check(visit->generation->environment));
        freed |= visit->is_quiet && environment_free_memory(visit->generation->environment);
    }
    if (freed)
        malloc_trim(0);
    return ST_OK;
}

static void finish(struct change *change, status_t status) {
    (void)status;
    struct check *check = check_of(change);
    const struct visit *visit;
    for (size_t i = 0; (visit = visit_at(check, i)); i++)
        generation_release(visit->generation);
    check->core->checking = false;
    buffer_fini(&check->visits);
    free(check);
}

static void renew_claim(struct job *job) {
    claim_renew(&CONTAINER_OF(job, struct core, renewal)->options.directory->claim);
}

static void end_renewal(struct job *job) {
    CONTAINER_OF(job, struct core, renewal)->renewing = false;
}

void directory_check_if_due(struct core *core) {
    if (clock_ms() - core->checked_ms < EVERY_MS)
        return;
    core->checked_ms = clock_ms();
    /* Not in the writer's queue, where one slow sync would let the claim lapse. */
    if (core->options.directory->claim.is_shared && !core->renewing) {
        core->renewing = true;
        core->renewal = (struct job){.run = renew_claim, .done = end_renewal};
        core_submit(core, LANE_READ, &core->renewal);
    }
    struct check *check = core->checking ? NULL : malloc(sizeof *check);
    if (!check)
        return;
    core->checking = true;
    *check = (struct check){{.prepare = plan, .task = check_files, .done = finish}, .core = core};
    writer_submit(core->writer, &check->change);
}
