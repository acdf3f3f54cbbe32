#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

#include "catalog.h"
#include "catalog_load.h"
#include "clock.h"
#include "eviction.h"
#include "hint_fill.h"
#include "invariants.h"
#include "survey.h"
#include "variant_copy.h"
#include "variant_tasks.h"
#include "waiters.h"
#include "writer.h"

enum { COUNTER_SAVE_MS = 60000 };

static void after_commit(struct generation *generation, const struct edit_list *lists, status_t status) {
    if (status == ST_CORRUPT)
        variant_salvage(generation);
    else if (status == ST_BUSY)
        variant_unlink(generation);
    hint_fill_after_commit(generation, lists);
}

status_t core_new(const struct core_options *options, struct runtime *runtime, struct core **core) {
    struct core *made = calloc(1, sizeof *made);
    if (!made)
        return fail_memory();
    made->options = *options;
    made->runtime = runtime;
    made->uid = geteuid();
    made->started_ms = made->counters_saved_ms = clock_ms();
    TAILQ_INIT(&made->variants);
    TAILQ_INIT(&made->waiting);
    TAILQ_INIT(&made->woken);
    made->writer = writer_new(made, after_commit);
    made->settings.flags = options->flags;
    status_t status = made->writer ? settings_load(&made->settings, options->directory) : fail_memory();
    if (status == ST_OK)
        status = catalog_load(made);
    if (status == ST_OK)
        *core = made;
    else
        core_free(made);
    return status;
}

static void save_counters(struct core *core) {
    core->counters_saved_ms = clock_ms();
    struct variant *variant;
    TAILQ_FOREACH (variant, &core->variants, link)
        if (variant->unsaved && variant_is_stored(variant))
            variant_save(variant, NULL, NULL);
}

void core_tick(struct core *core) {
    assert(invariants_hold(core));
    waiters_tick(core);
    writer_tick(core->writer);
    if (core->stopping)
        return;
    survey_if_due(core);
    eviction_drop_unused_evidence(core);
    struct variant *variant;
    TAILQ_FOREACH (variant, &core->variants, link) {
        hint_fill_if_due(variant->current);
        variant_compact_if_due(variant);
    }
    if (clock_ms() - core->counters_saved_ms >= COUNTER_SAVE_MS)
        save_counters(core);
}

uint64_t core_write_ms(const struct core *core) {
    return writer_commit_ms(core->writer);
}

void core_begin_stop(struct core *core) {
    core->stopping = true;
    writer_tick(core->writer);
    struct variant *variant;
    TAILQ_FOREACH (variant, &core->variants, link)
        variant->copy_unwanted = true;
}

void core_stop(struct core *core) {
    save_counters(core);
}

void core_free(struct core *core) {
    if (!core)
        return;
    while (!TAILQ_EMPTY(&core->variants))
        catalog_remove(TAILQ_FIRST(&core->variants));
    writer_free(core->writer);
    free(core);
}
