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
    struct generation *from, *to;
    struct buffer description;
    struct totals totals;
    bool keeps_old;
};

static struct copy *copy_of(struct change *change) {
    return CONTAINER_OF(change, struct copy, change);
}

static status_t describe(struct change *change) {
    struct copy *copy = copy_of(change);
    return copy->from->retired ? fail(ST_NO_DATASET, "it was replaced before its records were copied")
                               : variant_describe(copy->to, &copy->description);
}

static status_t copy_records(struct change *change) {
    struct copy *copy = copy_of(change);
    const struct variant *variant = copy->from->variant;
    struct path directory = variant_files_generation(variant->directory, copy->to->id);
    status_t status = environment_create(directory.text);
    if (status == ST_OK)
        status = salvage_copy(copy->from->environment, copy->to->environment, variant->identity.seed,
                              &copy->totals);
    if (status == ST_OK)
        return variant_files_write(variant->directory, buffer_slice(&copy->description));
    environment_remove(copy->to->environment);
    return status;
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

static void switch_over(struct change *change, status_t status) {
    struct copy *copy = copy_of(change);
    struct generation *old = copy->from;
    struct variant *variant = old->variant;
    variant->copying = false;
    if (status != ST_OK || old->retired) {
        variant->no_copy_before_ms = clock_ms() + RETRY_MS;
        /* The new description may have reached the disk all the same. */
        if (variant->current)
            variant_save(variant, NULL, NULL);
        free_copy(change, status);
        return;
    }
    copy->keeps_old = old->damaged || copy->totals.records < old->totals.records;
    if (copy->keeps_old)
        note_loss(variant, old->totals.records, copy->totals.records);
    copy->to->totals = copy->totals;
    variant->current = generation_retain(copy->to);
    generation_retire(old);
    variant_save(variant, NULL, NULL);
    waiters_resume(variant->core);
    copy->change = (struct change){.task = clear_away, .done = free_copy};
    writer_submit(variant->core->writer, &copy->change);
}

static bool begin_copy(struct variant *variant) {
    if (variant->copying || clock_ms() < variant->no_copy_before_ms)
        return variant->copying;
    struct copy *copy = calloc(1, sizeof *copy);
    if (!copy || !(copy->to = generation_new(variant, 0))) {
        free(copy);
        return false;
    }
    copy->from = generation_retain(variant->current);
    copy->change =
        (struct change){.prepare = describe, .task = copy_records, .takes_long = true, .done = switch_over};
    variant->copying = true;
    writer_submit(variant->core->writer, &copy->change);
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
    if (totals->file_bytes > 2 * totals->bytes + WORTH_COMPACTING && !current->queued_changes &&
        !current->lease_count && clock_ms() - current->committed_ms >= QUIET_MS)
        begin_copy(variant);
}
