#include "variant_tasks.h"

#include <stdlib.h>

#include "build_heads.h"
#include "canonical.h"
#include "catalog.h"
#include "record.h"
#include "text.h"
#include "variant_metadata.h"
#include "waiters.h"
#include "writer.h"

struct task {
    struct change change;
    struct variant *variant;
    /* Each may be NULL. `current` is as it was when the task was made. */
    struct generation *current, *draft, *doomed;
    struct buffer metadata;
    bool creates_variant, created, if_empty;
    char *note, *evidence;
    struct slice piece;
    json_t *unnamed; /* the pieces that the new evidence has no use for */
    uid_t author;
    struct base base;
    task_done *done;
    void *context;
};

static struct task *task_of(struct change *change) {
    return CONTAINER_OF(change, struct task, change);
}

static void finish_task(struct change *change, status_t status) {
    struct task *task = task_of(change);
    task->variant->on_disk |= task->created;
    if (task->done)
        task->done(task->context, status);
    generation_release(task->draft);
    generation_release(task->doomed);
    catalog_release(task->current);
    buffer_fini(&task->metadata);
    free(task->note);
    free(task->evidence);
    json_decref(task->unnamed);
    free(task);
}

static struct task *task_new(struct variant *variant, task_done *done, void *context) {
    struct task *task = calloc(1, sizeof *task);
    if (task)
        *task = (struct task){.change.done = finish_task,
                              .variant = variant,
                              .current = catalog_hold(variant->current),
                              .draft = variant->draft ? generation_retain(variant->draft) : NULL,
                              .done = done,
                              .context = context};
    return task;
}

static status_t submit(struct task *task, status_t (*prepare)(struct change *),
                       status_t (*work)(struct change *)) {
    task->change.prepare = prepare;
    task->change.task = work;
    writer_submit(task->variant->core->writer, &task->change);
    return ST_OK;
}

static status_t prepare_metadata(struct change *change) {
    struct task *task = task_of(change);
    struct variant *variant = task->variant;
    variant->unsaved = false;
    return variant->current && variant->on_disk ? variant_to_metadata(variant->current, &task->metadata)
                                                : ST_OK;
}

/* A generation's files go only after the metadata has stopped naming it. */
static status_t write_metadata(struct change *change) {
    const struct task *task = task_of(change);
    if (task->metadata.size)
        TRY(variant_files_write(&task->variant->files, buffer_slice(&task->metadata)));
    return task->doomed ? generation_remove_files(task->doomed) : ST_OK;
}

status_t variant_save(struct variant *variant, task_done *done, void *context) {
    struct task *task = task_new(variant, done, context);
    return task ? submit(task, prepare_metadata, write_metadata) : fail_memory();
}

static status_t destroy_files(struct change *change) {
    const struct task *task = task_of(change);
    environment_end(task->current->environment);
    if (task->draft)
        environment_end(task->draft->environment);
    if (task->doomed)
        environment_end(task->doomed->environment);
    return variant_files_destroy(&task->variant->files);
}

status_t variant_drop(struct variant *variant, task_done *done, void *context) {
    struct task *task = task_new(variant, done, context);
    if (!task)
        return fail_memory();
    task->doomed = variant->copying ? generation_retain(variant->copying) : NULL;
    catalog_remove(variant);
    return submit(task, NULL, destroy_files);
}

static status_t prepare_creation(struct change *change) {
    struct task *task = task_of(change);
    struct variant *variant = task->variant;
    if (!variant->current)
        return fail(ST_NO_DATASET, "it was flushed meanwhile");
    task->creates_variant = !variant->on_disk;
    return variant_to_metadata(variant->current, &task->metadata);
}

static status_t create_if_new(struct change *change) {
    struct task *task = task_of(change);
    if (task->creates_variant) {
        TRY(variant_files_create(&task->variant->files, buffer_slice(&task->metadata), task->current->id));
        task->created = true;
    }
    return ST_OK;
}

static status_t create_or_write(struct change *change) {
    return task_of(change)->creates_variant ? create_if_new(change) : write_metadata(change);
}

status_t variant_create_empty(struct variant *variant) {
    struct task *task = task_new(variant, NULL, NULL);
    if (!task)
        return fail_memory();
    variant->is_hidden &= variant->draft != NULL;
    return submit(task, prepare_creation, create_or_write);
}

static void exchange_evidence(struct task *task) {
    char *old = task->variant->evidence;
    task->variant->evidence = task->evidence;
    task->evidence = old;
}

static status_t keep_builds(struct task *task) {
    json_auto_t *old = NULL;
    json_auto_t *joined = NULL;
    if (!task->variant->evidence || !strstr(task->variant->evidence, "\"" BUILDS_KEY "\":"))
        return ST_OK;
    TRY(canonical_parse(slice_of_text(task->variant->evidence), &old));
    TRY(canonical_parse(slice_of_text(task->evidence), &joined));
    TRY(heads_join(joined, old));
    json_auto_t *named = heads_pieces(joined);
    if (!named || !(task->unnamed = heads_pieces(old)))
        return fail_memory();
    for (void *at = json_object_iter(named); at; at = json_object_iter_next(named, at))
        json_object_del(task->unnamed, json_object_iter_key(at));
    struct buffer text = {0};
    canonical_append(&text, joined);
    free(task->evidence);
    task->evidence = text.failed ? NULL : slice_duplicate(buffer_slice(&text));
    size_t size = text.size;
    buffer_fini(&text);
    if (size > MAX_CONFIG_SIZE)
        return fail(ST_FULL, "its list of builds takes more than %s; drop some with `phonocache flush --tag`",
                    SIZE_TEXT(MAX_CONFIG_SIZE));
    return task->evidence ? ST_OK : fail_memory();
}

static status_t prepare_evidence(struct change *change) {
    struct task *task = task_of(change);
    TRY(keep_builds(task));
    task->variant->is_hidden |= !task->variant->on_disk;
    exchange_evidence(task);
    status_t status = prepare_creation(change);
    exchange_evidence(task);
    return status;
}

static status_t write_evidence(struct change *change) {
    const struct task *task = task_of(change);
    TRY(data_directory_admit(task->variant->files.home, FORMAT_TRACED));
    TRY(create_or_write(change));
    for (void *at = json_object_iter(task->unnamed); at; at = json_object_iter_next(task->unnamed, at))
        variant_files_remove_piece(&task->variant->files, piece_name_read(json_object_iter_key(at)).digest);
    return ST_OK;
}

static void adopt_evidence(struct change *change, status_t status) {
    struct task *task = task_of(change);
    if (status == ST_OK)
        exchange_evidence(task);
    else /* The new metadata may have reached the disk all the same. */
        task->variant->must_save = task->variant->unsaved = true;
    finish_task(change, status);
}

status_t variant_store_evidence(struct variant *variant, char *evidence, task_done *done, void *context) {
    struct task *task = task_new(variant, done, context);
    if (!task) {
        free(evidence);
        return fail_memory();
    }
    task->evidence = evidence;
    task->change.done = adopt_evidence;
    return submit(task, prepare_evidence, write_evidence);
}

static status_t prepare_piece(struct change *change) {
    struct variant *variant = task_of(change)->variant;
    variant->is_hidden |= !variant->on_disk;
    return prepare_creation(change);
}

static status_t write_piece(struct change *change) {
    const struct task *task = task_of(change);
    TRY(data_directory_admit(task->variant->files.home, FORMAT_TRACED));
    TRY(create_if_new(change));
    return variant_files_write_piece(&task->variant->files, task->piece);
}

status_t variant_store_piece(struct variant *variant, struct slice piece, task_done *done, void *context) {
    struct task *task = task_new(variant, done, context);
    if (!task)
        return fail_memory();
    task->piece = piece;
    return submit(task, prepare_piece, write_piece);
}

static status_t create_draft(struct change *change) {
    const struct task *task = task_of(change);
    TRY(create_if_new(change));
    TRY(variant_files_add_generation(&task->variant->files, task->draft->id));
    return write_metadata(change);
}

/* The task takes over the old draft, to remove its files. */
static void replace_draft(struct task *task, struct generation *draft, char *resume) {
    struct variant *variant = task->variant;
    task->doomed = task->draft;
    task->draft = draft ? generation_retain(draft) : NULL;
    if (variant->draft)
        catalog_retire(variant->draft);
    variant->draft = draft;
    free(variant->draft_resume);
    variant->draft_resume = resume;
}

status_t variant_begin_draft(struct variant *variant, struct slice resume, task_done *done, void *context) {
    struct generation *draft = generation_new(variant, 0);
    char *copy = slice_duplicate(resume);
    struct task *task = draft && copy ? task_new(variant, done, context) : NULL;
    if (!task) {
        generation_release(draft);
        free(copy);
        return fail_memory();
    }
    variant->is_hidden = !variant_exists(variant);
    replace_draft(task, draft, copy);
    return submit(task, prepare_creation, create_draft);
}

status_t variant_discard_draft(struct variant *variant, task_done *done, void *context) {
    variant->rebuilder = NULL;
    if (!variant->current)
        return fail(ST_NO_DATASET, "it was flushed during the rebuild");
    if (!variant_exists(variant) && !variant->evidence)
        return variant_drop(variant, done, context);
    struct task *task = task_new(variant, done, context);
    if (!task)
        return fail_memory();
    replace_draft(task, NULL, NULL);
    return submit(task, prepare_metadata, write_metadata);
}

static status_t prepare_swap(struct change *change) {
    struct task *task = task_of(change);
    if (task->variant->draft != task->draft)
        return fail(ST_NO_DATASET, "it was flushed during the rebuild");
    if (task->if_empty && task->variant->current->totals.records)
        return fail(ST_BUSY, "records have been stored in it meanwhile");
    if (task->base.version && task->base.version == task->variant->base.version &&
        variant_unpublished(task->variant, MARK_PUT))
        return ST_STALE;
    struct variant swapped = *task->variant;
    swapped.draft = NULL;
    swapped.is_hidden = false;
    swapped.release = 0;
    swapped.base = task->base.version ? task->base : swapped.base;
    swapped.revision = task->draft->id;
    if (task->note) {
        swapped.note = task->note;
        swapped.note_author = task->author;
    }
    struct generation generation = {
        .variant = &swapped, .id = task->draft->id, .totals = task->draft->totals};
    return variant_to_metadata(&generation, &task->metadata);
}

static status_t remove_old_files(struct change *change) {
    return generation_remove_files(task_of(change)->current);
}

/* One step on the loop, so every read is answered from the old generation or from the new. */
static void switch_generations(struct change *change, status_t status) {
    struct task *task = task_of(change);
    struct variant *variant = task->variant;
    if (status == ST_OK && variant->draft != task->draft)
        status = fail(ST_NO_DATASET, "it was flushed during the rebuild");
    /* Someone has put on top of the new version already, and the remote has the draft's records. */
    if (status == ST_STALE && (status = variant_discard_draft(variant, task->done, task->context)) == ST_OK) {
        task->done = NULL;
        finish_task(change, ST_OK);
        return;
    }
    if (status != ST_OK) {
        /* The new metadata may have reached the disk all the same. */
        struct failure failure;
        failure_save(&failure, status);
        if (variant->current)
            variant_save(variant, NULL, NULL);
        finish_task(change, failure_restore(&failure));
        return;
    }
    struct generation *old = variant->current;
    variant->current = variant->draft;
    variant->revision = variant->current->id;
    variant->draft = NULL;
    variant->rebuilder = NULL;
    variant->is_hidden = false;
    variant->release = 0;
    variant->base = task->base.version ? task->base : variant->base;
    if (task->note)
        variant_set_note(variant, task->note, task->author);
    task->note = NULL;
    catalog_retire(old);
    waiters_resume(variant->core);
    task->change = (struct change){.done = finish_task};
    submit(task, NULL, remove_old_files);
}

status_t variant_swap(struct variant *variant, char *note, uid_t author, bool if_empty, struct base base,
                      task_done *done, void *context) {
    struct task *task = task_new(variant, done, context);
    if (!task) {
        free(note);
        return fail_memory();
    }
    task->note = note;
    task->author = author;
    task->if_empty = if_empty;
    task->base = base;
    task->change.done = switch_generations;
    return submit(task, prepare_swap, write_metadata);
}

void variant_forget_rebuilder(struct core *core, const struct peer *peer) {
    for (struct variant *variant = TAILQ_FIRST(&core->variants), *next; variant; variant = next) {
        next = TAILQ_NEXT(variant, link);
        if (variant->rebuilder != peer)
            continue;
        variant->rebuilder = NULL;
        /* Nobody can resume this one, unless it is the daemon that is leaving and the client will be back. */
        if (variant->draft && !variant->draft_resume[0] && !core->stopping)
            variant_discard_draft(variant, NULL, NULL);
    }
}
