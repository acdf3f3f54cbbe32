#include "variant_copy.h"

#include <inttypes.h>
#include <stdlib.h>

#include "clock.h"
#include "hints.h"
#include "log.h"
#include "salvage.h"
#include "text.h"
#include "variant_files.h"
#include "variant_json.h"
#include "variant_tasks.h"
#include "waiters.h"
#include "writer.h"

/* LMDB reuses free pages, so a few are no waste. */
#define WORTH_COMPACTING (64 * MIB)

enum { QUIET_MS = 2000, RETRY_MS = 10000 };

struct copy {
    struct change change;
    struct job job;
    struct generation *from, *to;
    struct salvage_order order;
    struct failure result;
    struct buffer description;
    bool keeps_old;
};

static struct copy *copy_of(struct change *change) {
    return CONTAINER_OF(change, struct copy, change);
}

static status_t check_wanted(struct change *change) {
    return copy_of(change)->from->retired
               ? fail(ST_NO_DATASET, "it was replaced before its records were copied")
               : ST_OK;
}

static status_t create_files(struct change *change) {
    const struct generation *to = copy_of(change)->to;
    struct path directory = variant_files_generation(to->variant->directory, to->id);
    return environment_create(directory.text);
}

static void copy_records(struct job *job) {
    struct copy *copy = CONTAINER_OF(job, struct copy, job);
    failure_save(&copy->result, salvage_copy(&copy->order));
}

static status_t describe(struct change *change) {
    struct copy *copy = copy_of(change);
    TRY(check_wanted(change));
    return variant_describe(copy->to, &copy->description);
}

static status_t write_description(struct change *change) {
    const struct copy *copy = copy_of(change);
    return variant_files_write(copy->to->variant->directory, buffer_slice(&copy->description));
}

static status_t remove_new_files(struct change *change) {
    environment_remove(copy_of(change)->to->environment);
    return ST_OK;
}

static status_t clear_away(struct change *change) {
    const struct copy *copy = copy_of(change);
    if (copy->keeps_old)
        environment_set_aside(copy->from->environment);
    else
        environment_remove(copy->from->environment);
    return ST_OK;
}

static void free_copy(struct change *change, status_t status) {
    (void)status;
    struct copy *copy = copy_of(change);
    generation_release(copy->from);
    generation_release(copy->to);
    buffer_fini(&copy->description);
    free(copy);
}

static void note_loss(struct variant *variant, uint64_t had, uint64_t kept) {
    variant->damage.at = (uint64_t)time(NULL);
    variant->damage.lost += had > kept ? had - kept : 0;
    log_line(LOG_ERR, "%s: %" PRIu64 " of %" PRIu64 " records were saved; the damaged files are in %s",
             QUOTE_TEXT(variant->identity.name), kept, had,
             QUOTE_TEXT(PATH("%s/damaged", variant->directory)));
}

static void submit(struct copy *copy, struct change change) {
    copy->change = change;
    writer_submit(copy->to->variant->core->writer, &copy->change);
}

static void release_waiters(struct variant *variant) {
    variant->copying = NULL;
    waiters_wake(variant->core, variant->identity.seed);
    waiters_resume(variant->core);
}

static void give_up(struct copy *copy, bool may_be_named) {
    struct variant *variant = copy->to->variant;
    /* Damage that was found during a compaction should not wait for its mending. */
    variant->no_copy_before_ms = variant->copy_unwanted && copy->from->damaged ? 0 : clock_ms() + RETRY_MS;
    if (may_be_named && variant->current)
        variant_save(variant, NULL, NULL);
    /* Files that a description on disk may name are left for the next start to judge. */
    submit(copy, (struct change){.task = may_be_named ? NULL : remove_new_files, .done = free_copy});
    release_waiters(variant);
}

static void switch_over(struct change *change, status_t status) {
    struct copy *copy = copy_of(change);
    struct generation *old = copy->from;
    struct variant *variant = old->variant;
    if (status != ST_OK || old->retired) {
        give_up(copy, !old->retired);
        return;
    }
    copy->to->totals = copy->order.totals;
    copy->keeps_old = old->damaged || copy->to->totals.records < old->totals.records;
    if (copy->keeps_old)
        note_loss(variant, old->totals.records, copy->to->totals.records);
    variant->current = generation_retain(copy->to);
    generation_retire(old);
    variant_save(variant, NULL, NULL);
    submit(copy, (struct change){.task = clear_away, .done = free_copy});
    release_waiters(variant);
}

static void publish(struct job *job) {
    struct copy *copy = CONTAINER_OF(job, struct copy, job);
    if (copy->result.code == ST_OK) {
        submit(copy, (struct change){.prepare = describe, .task = write_description, .done = switch_over});
        return;
    }
    if (copy->result.code != ST_INTERRUPTED && !copy->from->retired)
        log_line(LOG_ERR, "cannot copy the records of %s: %s", QUOTE_TEXT(copy->to->variant->identity.name),
                 copy->result.text);
    give_up(copy, false);
}

/* By now the writes that were queued before the copy are committed, and later ones wait. */
static void start_copying(struct change *change, status_t status) {
    struct copy *copy = copy_of(change);
    if (status == ST_OK)
        core_submit(copy->to->variant->core, LANE_COPY, &copy->job);
    else
        give_up(copy, false);
}

static bool begin_copy(struct variant *variant) {
    if (variant->copying || variant->core->stopping || clock_ms() < variant->no_copy_before_ms)
        return variant->copying != NULL;
    struct copy *copy = calloc(1, sizeof *copy);
    if (!copy || !(copy->to = generation_new(variant, 0))) {
        free(copy);
        return false;
    }
    copy->from = generation_retain(variant->current);
    copy->job = (struct job){.run = copy_records, .done = publish};
    copy->order = (struct salvage_order){.from = copy->from->environment,
                                         .to = copy->to->environment,
                                         .seed = variant->identity.seed,
                                         .unwanted = &variant->copy_unwanted};
    variant->copying = copy->to;
    variant->copy_unwanted = false;
    submit(copy, (struct change){.prepare = check_wanted, .task = create_files, .done = start_copying});
    return true;
}

bool variant_salvage(struct generation *damaged) {
    struct variant *variant = damaged->variant;
    if (damaged->retired)
        return false;
    if (!damaged->damaged)
        log_line(LOG_ERR, "%s is damaged: %s", QUOTE_TEXT(variant->identity.name), failure_text());
    damaged->damaged = true;
    hints_free(damaged->hints);
    damaged->hints = NULL;
    if (damaged == variant->current)
        return begin_copy(variant);
    variant->draft_resume[0] = '\0';
    return false;
}

void variant_compact_if_due(struct variant *variant) {
    const struct generation *current = variant->current;
    const struct totals *totals = &current->totals;
    bool wasteful = totals->file_bytes > 2 * totals->bytes + WORTH_COMPACTING;
    if ((wasteful || current->damaged) && !current->queued_changes && !current->lease_count &&
        clock_ms() - current->committed_ms >= QUIET_MS)
        begin_copy(variant);
}
