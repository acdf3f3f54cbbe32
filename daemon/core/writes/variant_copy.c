#include "variant_copy.h"

#include <inttypes.h>
#include <stdlib.h>

#include "lease.h"
#include "log.h"
#include "salvage.h"
#include "text.h"
#include "variant_metadata.h"
#include "variant_tasks.h"
#include "waiters.h"
#include "writer.h"

/* LMDB's own tables and its last commits' pages. */
#define UNAVOIDABLE_WASTE (128 * KIB)

enum { MIN_QUIET_MS = 2000, MAX_QUIET_MS = 30000, COPIED_BYTES_PER_MS = 100000, RETRY_MS = 10000 };

struct copy {
    struct change change;
    struct job job;
    struct generation *from, *to;
    struct salvage_order order;
    struct failure result;
    struct buffer metadata;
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
    return variant_files_add_generation(&to->variant->files, to->id);
}

static void copy_records(struct job *job) {
    struct copy *copy = CONTAINER_OF(job, struct copy, job);
    failure_save(&copy->result, salvage_copy(&copy->order));
}

static bool met_damage(const struct copy *copy) {
    return copy->from->damaged || copy->to->totals.records < copy->from->totals.records;
}

static status_t prepare_metadata(struct change *change) {
    struct copy *copy = copy_of(change);
    TRY(check_wanted(change));
    copy->to->totals = copy->order.totals;
    if (copy->to->totals.records < copy->from->totals.records)
        copy->to->variant->revision = core_new_id(copy->to->variant->core);
    copy->keeps_old = met_damage(copy);
    return variant_to_metadata(copy->to->variant, copy->to, &copy->metadata);
}

static status_t write_metadata(struct change *change) {
    const struct copy *copy = copy_of(change);
    if (copy->keeps_old)
        TRY(environment_check_untouched(copy->from->environment));
    return variant_files_write(&copy->to->variant->files, buffer_slice(&copy->metadata));
}

static status_t remove_new_files(struct change *change) {
    return generation_remove_files(copy_of(change)->to);
}

static status_t clear_away(struct change *change) {
    const struct copy *copy = copy_of(change);
    if (!copy->keeps_old)
        return generation_remove_files(copy->from);
    environment_end(copy->from->environment);
    return variant_files_keep_damaged(&copy->from->variant->files, copy->from->id);
}

static void free_copy(struct change *change, status_t status) {
    (void)status;
    struct copy *copy = copy_of(change);
    generation_release(copy->from);
    generation_release(copy->to);
    buffer_fini(&copy->metadata);
    free(copy);
}

static void report_loss(struct variant *variant, uint64_t had, uint64_t kept) {
    variant->damage.at = (uint64_t)time(NULL);
    variant->damage.lost += had > kept ? had - kept : 0;
    log_line(LOG_ERR, "%s: %" PRIu64 " of %" PRIu64 " records were saved; the damaged files are in %s",
             QUOTE_TEXT(variant->identity.name), kept, had,
             QUOTE_TEXT(
                 data_directory_describe(variant->files.home, PATH("%s/damaged", variant->files.name)).text));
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
    /* Each try takes the disk's room and time, so compaction's pause doubles, to about three hours. */
    if (!variant->copy_unwanted) {
        variant->no_copy_before_ms = clock_ms() + RETRY_MS;
        variant->no_compaction_before_ms =
            clock_ms() + ((uint64_t)RETRY_MS << smaller(variant->failed_copies++, 10));
    }
    if (may_be_named && variant->current)
        variant_save(variant, NULL, NULL);
    /* Files that metadata on disk may name are left for the next start to judge. */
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
    variant->failed_copies = 0;
    copy->keeps_old = met_damage(copy);
    if (copy->keeps_old)
        report_loss(variant, old->totals.records, copy->to->totals.records);
    lease_move_generation(old, copy->to);
    variant_switch_generation(variant, generation_retain(copy->to));
    variant_save(variant, NULL, NULL);
    submit(copy, (struct change){.task = clear_away, .done = free_copy});
    release_waiters(variant);
}

static void publish(struct job *job) {
    struct copy *copy = CONTAINER_OF(job, struct copy, job);
    if (copy->result.code == ST_OK) {
        submit(copy,
               (struct change){.prepare = prepare_metadata, .task = write_metadata, .done = switch_over});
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

/* A copy that only gains space keeps to min-free, or where that is out of reach takes half of what is left.
 */
static bool find_room(struct variant *variant, enum copy_purpose purpose, uint64_t *leaves_free) {
    const struct totals *totals = &variant->current->totals;
    uint64_t needed = smaller(totals->compact_bytes, totals->file_bytes);
    uint64_t left = data_directory_space(variant->files.home).free;
    uint64_t min_free = settings_get(&variant->core->settings, SETTING_MIN_FREE);
    *leaves_free = purpose <= COPY_TO_MAKE_ROOM ? smaller(min_free, left / 2) : 0;
    bool fits = left >= *leaves_free + needed + needed / 32 + UNAVOIDABLE_WASTE;
    if (!fits && !variant->has_said_no_room)
        log_line(LOG_WARNING,
                 "%s waits for room on the disk: its records, %s, have to be copied to a new file",
                 QUOTE_TEXT(variant->identity.name), SIZE_TEXT(needed));
    variant->has_said_no_room = !fits;
    return fits;
}

static bool may_begin(const struct variant *variant, enum copy_purpose purpose) {
    return !variant->core->stopping && clock_ms() >= variant->no_copy_before_ms &&
           (purpose > COPY_TO_MAKE_ROOM || clock_ms() >= variant->no_compaction_before_ms);
}

static bool begin_copy(struct variant *variant, enum copy_purpose purpose) {
    if (variant->copying && purpose > variant->copy_purpose)
        variant->copy_purpose = purpose;
    if (variant->copying || !may_begin(variant, purpose))
        return variant->copying != NULL;
    uint64_t leaves_free;
    struct copy *copy = find_room(variant, purpose, &leaves_free) ? calloc(1, sizeof *copy) : NULL;
    if (!copy || !(copy->to = generation_new(variant, 0))) {
        free(copy);
        variant->no_copy_before_ms = clock_ms() + MIN_QUIET_MS;
        return false;
    }
    copy->from = generation_retain(variant->current);
    copy->job = (struct job){.run = copy_records, .done = publish};
    copy->order = (struct salvage_order){.from = copy->from->environment,
                                         .to = copy->to->environment,
                                         .seed = variant->identity.seed,
                                         .leaves_free = leaves_free,
                                         .unwanted = &variant->copy_unwanted};
    variant->copying = copy->to;
    variant->copy_unwanted = false;
    variant->copy_purpose = purpose;
    variant->copy_started_ms = clock_ms();
    submit(copy, (struct change){.prepare = check_wanted, .task = create_files, .done = start_copying});
    return true;
}

void variant_salvage(struct generation *damaged) {
    struct variant *variant = damaged->variant;
    if (damaged->retired)
        return;
    if (!damaged->damaged)
        log_line(LOG_ERR, "%s is damaged: %s", QUOTE_TEXT(variant->identity.name), failure_text());
    damaged->damaged = true;
    generation_drop_hints(damaged);
    if (damaged == variant->current)
        begin_copy(variant, COPY_TO_SALVAGE);
    else
        variant->draft_resume[0] = '\0';
}

void variant_unlink(struct generation *linked) {
    if (linked == linked->variant->current)
        begin_copy(linked->variant, COPY_TO_UNLINK);
    else if (linked == linked->variant->draft)
        linked->variant->draft_resume[0] = '\0';
}

static uint64_t waste_of(const struct totals *totals) {
    return totals->file_bytes - smaller(totals->file_bytes, totals->compact_bytes + UNAVOIDABLE_WASTE);
}

void variant_compact_if_due(struct variant *variant) {
    const struct generation *current = variant->current;
    const struct totals *totals = &current->totals;
    /* The longer a copy takes, the likelier that a write makes it useless. */
    uint64_t quiet_ms = smaller(MIN_QUIET_MS + totals->compact_bytes / COPIED_BYTES_PER_MS, MAX_QUIET_MS);
    if (current->queued_changes || current->lease_count ||
        clock_ms() - larger(current->committed_ms, variant->copy_started_ms) < quiet_ms)
        return;
    /* Two fifths keep small records within twice their payload. */
    if (current->damaged || waste_of(totals) > totals->compact_bytes / 5 * 2)
        begin_copy(variant, current->damaged ? COPY_TO_SALVAGE : COPY_TO_TIDY);
}

uint64_t variant_room_to_gain(const struct variant *variant) {
    const struct totals *totals = &variant->current->totals;
    bool can_copy = variant->copying || may_begin(variant, COPY_TO_MAKE_ROOM);
    return can_copy && waste_of(totals) > totals->compact_bytes / 16 ? waste_of(totals) : 0;
}

bool variant_make_room(struct variant *variant) {
    return begin_copy(variant, COPY_TO_MAKE_ROOM);
}
