#include "variant_rebase.h"

#include <stdlib.h>

#include "build_heads.h"
#include "canonical.h"
#include "catalog.h"
#include "hints.h"
#include "record.h"
#include "variant_metadata.h"
#include "waiters.h"
#include "writer.h"

struct task {
    struct change change;
    struct rebase rebase;
    struct generation *held, *old, *empty;
    struct buffer metadata, evidence;
    json_t *pieces; /* of the builds that go */
    bool creates, created;
    task_done *done;
    void *context;
};

static struct task *task_of(struct change *change) {
    return CONTAINER_OF(change, struct task, change);
}

static status_t drop_builds(struct task *task, const char *text) {
    json_auto_t *evidence = NULL;
    TRY(canonical_parse(slice_of_text(text), &evidence));
    task->pieces = heads_pieces(evidence);
    json_object_del(evidence, BUILDS_KEY);
    canonical_append(&task->evidence, evidence);
    buffer_append(&task->evidence, "", 1);
    return buffer_status(&task->evidence);
}

/* Frees nothing, so that it serves for a copy too. */
static void apply(const struct task *task, struct variant *variant) {
    variant->base = task->rebase.to;
    if (!task->empty)
        return;
    variant->note = task->rebase.forgets ? NULL : variant->note;
    variant->evidence = (char *)task->evidence.data;
    variant->is_hidden = !variant->note;
    variant->precious = false;
    variant->release = 0;
    variant->revision = task->empty->id;
}

static status_t prepare(struct change *change) {
    struct task *task = task_of(change);
    struct variant *variant = task->held->variant;
    if (!variant->current)
        return fail(ST_STALE, "it was flushed meanwhile");
    TRY(variant_check_base(variant, task->rebase.from));
    task->old = generation_retain(variant->current);
    task->creates = !variant->on_disk;
    variant->is_hidden |= task->creates;
    if (task->rebase.to.version == variant->base.version)
        task->rebase.to.seen = larger(task->rebase.to.seen, variant->base.seen);
    if (task->rebase.discards && variant_unpublished(variant, MARK_PUT))
        return fail(ST_DENIED, "it has values that were put, and never pushed");
    if (task->rebase.discards && !task->creates) {
        TRY(variant->evidence ? drop_builds(task, variant->evidence) : ST_OK);
        if (!(task->empty = generation_new(variant, 0)))
            return fail_memory();
    }
    struct variant rebased = *variant;
    apply(task, &rebased);
    const struct generation *current = task->empty ? task->empty : task->old;
    return variant_to_metadata(
        &(struct generation){.variant = &rebased, .id = current->id, .totals = current->totals},
        &task->metadata);
}

static status_t write_files(struct change *change) {
    struct task *task = task_of(change);
    struct variant_files *files = &task->held->variant->files;
    TRY(data_directory_admit(files->home, FORMAT_TRACED));
    if (task->creates) {
        TRY(variant_files_create(files, buffer_slice(&task->metadata), task->old->id));
        task->created = true;
        return ST_OK;
    }
    TRY(task->empty ? variant_files_add_generation(files, task->empty->id) : ST_OK);
    TRY(variant_files_write(files, buffer_slice(&task->metadata)));
    for (void *at = json_object_iter(task->pieces); at; at = json_object_iter_next(task->pieces, at))
        variant_files_remove_piece(files, piece_name_read(json_object_iter_key(at)).digest);
    return ST_OK;
}

static status_t remove_old_files(struct change *change) {
    return generation_remove_files(task_of(change)->old);
}

static void finish(struct change *change, status_t status) {
    struct task *task = task_of(change);
    task->done(task->context, status);
    generation_release(task->old);
    generation_release(task->empty);
    catalog_release(task->held);
    buffer_fini(&task->metadata);
    buffer_fini(&task->evidence);
    json_decref(task->pieces);
    free(task);
}

static void switch_to_empty(struct task *task, struct variant *variant) {
    free(variant->evidence);
    if (task->rebase.forgets)
        variant_set_note(variant, NULL, 0);
    apply(task, variant);
    task->evidence = (struct buffer){0};
    variant->current = generation_retain(task->empty);
    catalog_retire(task->old);
    waiters_resume(variant->core);
    task->change = (struct change){.task = remove_old_files, .done = finish};
    writer_submit(variant->core->writer, &task->change);
}

/* A write that was queued behind this task finds its generation retired, and is judged again. */
static void switch_over(struct change *change, status_t status) {
    struct task *task = task_of(change);
    struct variant *variant = task->held->variant;
    variant->on_disk |= task->created;
    if (status == ST_OK && !variant->current)
        status = fail(ST_STALE, "it was flushed meanwhile");
    /* The new metadata may have reached the disk all the same. */
    if (status != ST_OK && task->metadata.size)
        variant->must_save = variant->unsaved = true;
    if (status == ST_OK && task->empty) {
        switch_to_empty(task, variant);
        return;
    }
    if (status == ST_OK && variant->base.version && variant->base.version != task->rebase.to.version) {
        hints_free(variant->current->hints);
        variant->current->hints = NULL;
    }
    if (status == ST_OK)
        apply(task, variant);
    finish(change, status);
}

status_t variant_rebase(struct variant *variant, struct rebase rebase, task_done *done, void *context) {
    struct task *task = calloc(1, sizeof *task);
    if (!task)
        return fail_memory();
    *task = (struct task){{.prepare = prepare, .task = write_files, .done = switch_over},
                          rebase,
                          catalog_hold(variant->current),
                          .done = done,
                          .context = context};
    writer_submit(variant->core->writer, &task->change);
    return ST_OK;
}
