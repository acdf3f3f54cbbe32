#include "writer.h"

#include <stdlib.h>

#include "catalog.h"
#include "clock.h"
#include "hints.h"
#include "log.h"
#include "variant_metadata.h"

/* A transaction's pages stay on the heap until it commits. */
#define GROUP_BYTES (16 * MIB)

TAILQ_HEAD(changes, change);

struct writer {
    struct core *core;
    commit_observer *after_commit;
    struct changes queued;
    size_t hurried; /* among those */
    struct job job;
    bool busy;
    uint64_t started_ms;

    /* The job's own. */
    struct changes group;
    struct buffer metadata; /* the variant's, if it has to be written first */
    bool creating, created;
    struct totals totals;
    struct failure result;

    status_t last_logged;
};

static status_t commit_group(struct writer *writer, struct change *first) {
    const struct generation *generation = first->generation;
    struct variant_files *files = &generation->variant->files;
    if (writer->creating) {
        TRY(variant_files_create(files, buffer_slice(&writer->metadata), generation->id));
        writer->created = true;
    } else if (writer->metadata.size) {
        TRY(variant_files_write(files, buffer_slice(&writer->metadata)));
    } else {
        TRY(variant_files_check(files));
    }
    return environment_commit(generation->environment, &first->edits, &writer->totals);
}

static void run_group(struct job *job) {
    struct writer *writer = CONTAINER_OF(job, struct writer, job);
    struct change *first = TAILQ_FIRST(&writer->group);
    if (writer->result.code != ST_OK)
        return;
    if (first->generation)
        failure_save(&writer->result, commit_group(writer, first));
    else if (first->task)
        failure_save(&writer->result, first->task(first));
}

static void move_to_group(struct writer *writer, struct change *change) {
    TAILQ_REMOVE(&writer->queued, change, link);
    writer->hurried -= !change->unhurried;
    TAILQ_INSERT_TAIL(&writer->group, change, link);
}

static void gather_edits(struct writer *writer, struct change *first) {
    struct change *last = first;
    size_t bytes = first->bytes;
    for (struct change *change = TAILQ_FIRST(&writer->queued), *next;
         change && change->generation && bytes < GROUP_BYTES; change = next) {
        next = TAILQ_NEXT(change, link);
        if (change->generation != first->generation)
            continue;
        move_to_group(writer, change);
        last->edits.next = &change->edits;
        last = change;
        bytes += change->bytes;
    }
    last->edits.next = NULL;
}

static bool stores_a_record(const struct edit_list *lists) {
    for (const struct edit_list *list = lists; list; list = list->next)
        if (list->count && list->edits[0].record.size)
            return true;
    return false;
}

/* Leaves the metadata empty unless it has to reach the disk before this commit. */
static status_t prepare_metadata(struct writer *writer, const struct generation *generation) {
    struct variant *variant = generation->variant;
    bool is_current = generation == variant->current;
    /* A record makes a hidden variant one in its own right, which has to outlast a crash. */
    if (is_current && variant->is_hidden && stores_a_record(&TAILQ_FIRST(&writer->group)->edits)) {
        variant->is_hidden = false;
        variant->must_save = true;
    }
    writer->creating = !variant->on_disk;
    if (is_current && variant->must_save)
        variant->must_save = false;
    else if (!writer->creating)
        return ST_OK;
    return variant_to_metadata(variant, generation, &writer->metadata);
}

/* Back-to-back commits of a few records each would take a CPU from the workers, and wear the disk. */
static bool should_linger(const struct writer *writer) {
    struct core *core = writer->core;
    if (writer->hurried || core->stopping || core->queued_bytes >= BATCH_BYTES)
        return false;
    uint64_t waited = clock_ms() - writer->started_ms;
    if (waited >= core->options.linger_ms)
        return false;
    core_tick_within(core, core->options.linger_ms - waited);
    return true;
}

static void start_group(struct writer *writer) {
    struct change *first = TAILQ_FIRST(&writer->queued);
    if (writer->busy || !first || should_linger(writer))
        return;
    writer->busy = true;
    writer->started_ms = clock_ms();
    writer->created = false;
    buffer_fini(&writer->metadata);
    move_to_group(writer, first);
    status_t status = ST_OK;
    if (first->generation) {
        gather_edits(writer, first);
        status = prepare_metadata(writer, first->generation);
    } else if (first->prepare) {
        status = first->prepare(first);
    }
    failure_save(&writer->result, status);
    core_submit(writer->core, LANE_WRITE, &writer->job);
}

static void apply_commit(struct writer *writer, struct generation *generation) {
    struct variant *variant = generation->variant;
    bool committed = writer->result.code == ST_OK;
    variant->on_disk |= writer->created;
    if (committed)
        generation->totals = writer->totals;
    else if (writer->metadata.size || writer->metadata.failed)
        variant->must_save = true;
    generation->committed_ms = clock_ms();
    /* A commit that reports failure may have taken effect all the same. */
    uint64_t transaction = generation->totals.transaction + !committed;
    const struct edit_list *lists = &TAILQ_FIRST(&writer->group)->edits;
    bool revised = false;
    bool is_use = false;
    for (const struct edit_list *list = lists; list; list = list->next) {
        for (const struct edit *edit = list->edits; edit < list->edits + list->count; edit++) {
            if (edit->kind == EDIT_UNMARK)
                continue;
            if (generation->hints)
                hints_retract(generation->hints, identity_hash_key(&variant->identity, edit->key),
                              transaction);
            if (edit->kind == EDIT_RECODE)
                continue;
            is_use = true;
            if (committed && edit->record.size)
                variant->counters.writes++;
            else if (committed && edit->had_record)
                variant->counters.deletes++;
            revised |= edit->had_record;
        }
    }
    if (is_use)
        variant_touch(variant);
    variant->unsaved = true;
    if (revised && generation == variant->current)
        variant->revision = core_new_id(writer->core);
    writer->after_commit(generation, lists, failure_restore(&writer->result));
}

static void finish_change(struct writer *writer, struct change *change) {
    struct generation *generation = change->generation;
    writer->core->queued_bytes -= change->bytes;
    if (generation)
        generation->queued_changes--;
    change->done(change, failure_restore(&writer->result));
    if (generation)
        catalog_unpin(generation);
}

static void finish_group(struct job *job) {
    struct writer *writer = CONTAINER_OF(job, struct writer, job);
    struct change *change = TAILQ_FIRST(&writer->group);
    if (change->generation)
        apply_commit(writer, change->generation);
    /* A full disk fails every commit, and one line says as much as a thousand. */
    status_t code = writer->result.code;
    if (code != ST_OK && code != ST_UNAVAILABLE && code != writer->last_logged)
        log_line(code == ST_BUSY ? LOG_INFO : LOG_ERR, "%s", writer->result.text);
    if (code != ST_OK || change->generation)
        writer->last_logged = code;
    if (writer->core->options.directory->displaced)
        core_tick_within(writer->core, 0);
    for (struct change *next; change; change = next) {
        next = TAILQ_NEXT(change, link);
        finish_change(writer, change);
    }
    TAILQ_INIT(&writer->group);
    writer->busy = false;
    start_group(writer);
}

struct writer *writer_new(struct core *core, commit_observer *after_commit) {
    struct writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return NULL;
    writer->core = core;
    writer->after_commit = after_commit;
    writer->job = (struct job){.run = run_group, .done = finish_group};
    TAILQ_INIT(&writer->queued);
    TAILQ_INIT(&writer->group);
    return writer;
}

void writer_free(struct writer *writer) {
    if (writer)
        buffer_fini(&writer->metadata);
    free(writer);
}

void writer_submit(struct writer *writer, struct change *change) {
    struct generation *generation = change->generation;
    if (generation)
        catalog_pin(generation)->queued_changes++;
    for (size_t i = 0; generation && generation->keys.is_complete && i < change->edits.count; i++)
        key_filter_add(&generation->keys,
                       identity_hash_key(&generation->variant->identity, change->edits.edits[i].key));
    writer->core->queued_bytes += change->bytes;
    TAILQ_INSERT_TAIL(&writer->queued, change, link);
    writer->hurried += !change->unhurried;
    start_group(writer);
}

void writer_tick(struct writer *writer) {
    start_group(writer);
}

uint64_t writer_commit_ms(const struct writer *writer) {
    return writer->busy ? clock_ms() - writer->started_ms : 0;
}
