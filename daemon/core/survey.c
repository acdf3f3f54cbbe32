#include "survey.h"

#include <malloc.h>
#include <stdlib.h>

#include "clock.h"
#include "writer.h"

enum { EVERY_MS = 900, REST_AFTER_MS = 1000, CLOSED_EACH_ROUND = 32 };

/* A task of the writer, which alone changes the files. */
struct survey {
    struct change change;
    struct core *core;
    struct buffer visits;
};

struct visit {
    struct generation *generation;
    bool may_rest;
};

static struct survey *survey_of(struct change *change) {
    return CONTAINER_OF(change, struct survey, change);
}

static struct visit *visit_at(const struct survey *survey, size_t index) {
    return index < survey->visits.size / sizeof(struct visit) ? (struct visit *)survey->visits.data + index
                                                              : NULL;
}

static void plan_visit(struct survey *survey, struct generation *generation, bool even_if_closed) {
    struct visit *visit = even_if_closed || generation_holds_files(generation)
                              ? (void *)buffer_extend(&survey->visits, sizeof *visit)
                              : NULL;
    if (visit)
        *visit = (struct visit){generation_retain(generation),
                                !generation->queued_changes &&
                                    clock_ms() - generation->committed_ms >= REST_AFTER_MS};
}

static status_t plan(struct change *change) {
    struct survey *survey = survey_of(change);
    struct core *core = survey->core;
    /* Closed generations take turns, as there may be a thousand. Each is also checked when it is opened. */
    size_t rounds = core->variant_count / CLOSED_EACH_ROUND + 1;
    size_t turn = core->surveys++;
    struct variant *variant;
    TAILQ_FOREACH (variant, &core->variants, link) {
        plan_visit(survey, variant->current, turn++ % rounds == 0 && variant->on_disk);
        plan_visit(survey, variant->draft, false);
    }
    return ST_OK;
}

static status_t look_round(struct change *change) {
    const struct survey *survey = survey_of(change);
    TRY(data_directory_check(survey->core->options.directory));
    TRY(variant_files_check_listing(survey->core->options.directory));
    bool freed = false;
    const struct visit *visit;
    for (size_t i = 0; (visit = visit_at(survey, i)); i++) {
        TRY(variant_files_check(&visit->generation->variant->files));
        TRY(environment_check(visit->generation->environment));
        freed |= visit->may_rest && environment_rest(visit->generation->environment);
    }
    if (freed)
        malloc_trim(0);
    return ST_OK;
}

static void finish(struct change *change, status_t status) {
    (void)status;
    struct survey *survey = survey_of(change);
    const struct visit *visit;
    for (size_t i = 0; (visit = visit_at(survey, i)); i++)
        generation_release(visit->generation);
    survey->core->surveying = false;
    buffer_fini(&survey->visits);
    free(survey);
}

static void renew_claim(struct job *job) {
    claim_renew(&CONTAINER_OF(job, struct core, renewal)->options.directory->claim);
}

static void end_renewal(struct job *job) {
    CONTAINER_OF(job, struct core, renewal)->renewing = false;
}

void survey_if_due(struct core *core) {
    if (clock_ms() - core->surveyed_ms < EVERY_MS)
        return;
    core->surveyed_ms = clock_ms();
    /* Not in the writer's queue, where one slow sync would let the claim lapse. */
    if (core->options.directory->claim.is_shared && !core->renewing) {
        core->renewing = true;
        core->renewal = (struct job){.run = renew_claim, .done = end_renewal};
        core_submit(core, LANE_READ, &core->renewal);
    }
    struct survey *survey = core->surveying ? NULL : malloc(sizeof *survey);
    if (!survey)
        return;
    core->surveying = true;
    *survey = (struct survey){{.prepare = plan, .task = look_round, .done = finish}, .core = core};
    writer_submit(core->writer, &survey->change);
}
