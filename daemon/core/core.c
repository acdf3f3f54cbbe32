/* The core's life: it loads the catalog and begins to mend what is damaged, ticks, and stops. */
#include "core.h"

#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

#include "catalog.h"
#include "clock.h"
#include "directory_check.h"
#include "hint_fill.h"
#include "invariants.h"
#include "log.h"
#include "record.h"
#include "space.h"
#include "text.h"
#include "variant_copy.h"
#include "variant_metadata.h"
#include "variant_tasks.h"
#include "waiters.h"
#include "writer.h"

static status_t examine(struct generation *generation) {
    status_t status = environment_examine(generation->environment, &generation->totals);
    environment_close(generation->environment);
    if (status == ST_CORRUPT)
        variant_salvage(generation);
    return status == ST_CORRUPT ? ST_OK : status;
}

/* A variant goes unlisted unless the result is ST_OK. */
static status_t read_variant(struct core *core, struct variant_files *files, struct variant **variant) {
    SCOPED_BUFFER metadata = {0};
    TRY(variant_files_read(files, &metadata));
    TRY(variant_from_metadata(core, buffer_slice(&metadata), variant));
    struct variant *made = *variant;
    catalog_insert(made);
    status_t status = strcmp(made->files.name, files->name) == 0
                          ? variant_files_sweep(files, made->current->id, made->draft ? made->draft->id : 0)
                          : fail(ST_CORRUPT, "its metadata is that of another folder");
    if (status == ST_OK)
        made->files = *files;
    else
        catalog_remove(made);
    return status;
}

static status_t examine_variant(struct variant *variant) {
    struct failure failure;
    failure_save(&failure, examine(variant->current));
    /* Commits that the metadata has not heard of may have replaced records. */
    if (!variant->revision || variant->saved_transaction != variant->current->totals.transaction) {
        variant->revision = core_new_id(variant->core);
        variant->unsaved = true;
    }
    /* The format file was lost, or the variant was copied here from another directory. */
    if (variant->evidence && data_directory_admit(variant->files.home, FORMAT_TRACED) != ST_OK)
        log_line(LOG_WARNING, "%s", failure_text());
    if (variant->draft)
        TRY(examine(variant->draft));
    return failure_restore(&failure);
}

static status_t load_variant(void *context, struct variant_files files) {
    struct core *core = context;
    struct variant *variant = NULL;
    status_t status = read_variant(core, &files, &variant);
    if (status != ST_OK || examine_variant(variant) != ST_OK)
        log_line(LOG_ERR, "cannot load %s: %s",
                 QUOTE_TEXT(data_directory_describe(files.home, files.name).text), failure_text());
    if (status == ST_CORRUPT)
        variant_files_set_aside(&files);
    else if (status != ST_OK)
        core->unreadable_count++;
    /* To go on would be to answer that a sound dataset does not exist. */
    if (status == ST_NO_MEMORY)
        return fail(status, "out of memory while loading the datasets; free some, or raise `ulimit -v`");
    return ST_OK;
}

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
        status = variant_files_scan(options->directory, load_variant, made);
    if (status != ST_OK) {
        core_free(made);
        return status;
    }
    made->unreadable_count += variant_files_count_set_aside(options->directory);
    *core = made;
    return ST_OK;
}

static void save_counters(struct core *core) {
    core->counters_saved_ms = clock_ms();
    struct variant *variant;
    TAILQ_FOREACH (variant, &core->variants, link)
        if (variant->unsaved && variant_is_stored(variant))
            variant_save(variant, NULL, NULL);
}

void core_tick(struct core *core) {
    enum { COUNTER_SAVE_MS = 60000 };
    assert(invariants_hold(core));
    waiters_tick(core);
    writer_tick(core->writer);
    if (core->stopping)
        return;
    directory_check_if_due(core);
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
