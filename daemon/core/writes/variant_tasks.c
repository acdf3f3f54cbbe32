#include "variant_tasks.h"

#include <stdlib.h>

#include "build_heads.h"
#include "canonical.h"
#include "catalog.h"
#include "lease.h"
#include "record.h"
#include "text.h"
#include "variant_metadata.h"
#include "waiters.h"

struct task {
    struct change change;
    task_done *done;
    void *context;
    struct variant *variant;
    /* Each may be NULL. `current` is as it was when the task was made, and `empty` is new. */
    struct generation *current, *draft, *doomed, *empty;
    struct buffer metadata;
    bool creates_variant, created;

    /* What the variant is to get. The task frees these two, or the ones that they have replaced. */
    char *note, *evidence;
    uid_t author;
    struct slice piece;
    json_t *unused_pieces; /* by the new evidence */
    struct rebase rebase;  /* a swap has only its `to` */
    bool if_empty;
};

static struct task *task_of(struct change *change) {
    return CONTAINER_OF(change, struct task, change);
}

static void finish(struct change *change, status_t status) {
    struct task *task = task_of(change);
    task->variant->on_disk |= task->created;
    if (task->done)
        task->done(task->context, status);
    generation_release(task->draft);
    generation_release(task->doomed);
    generation_release(task->empty);
    catalog_unpin(task->current);
    buffer_fini(&task->metadata);
    free(task->note);
    free(task->evidence);
    json_decref(task->unused_pieces);
    free(task);
}

/* NULL without memory. It takes over the note and the evidence even then. */
static struct task *task_new(struct variant *variant, struct task parts) {
    struct task *task = malloc(sizeof *task);
    if (!task) {
        free(parts.note);
        free(parts.evidence);
        return NULL;
    }
    *task = parts;
    task->variant = variant;
    task->current = catalog_pin(variant->current);
    task->draft = variant->draft ? generation_retain(variant->draft) : NULL;
    return task;
}

/* The arguments are those of `struct change`. `task` is NULL if there was no memory for it. */
static status_t submit(struct task *task, status_t (*prepare)(struct change *),
                       status_t (*work)(struct change *), void (*done)(struct change *, status_t)) {
    if (!task)
        return fail_memory();
    task->change = (struct change){.prepare = prepare, .task = work, .done = done};
    writer_submit(task->variant->core->writer, &task->change);
    return ST_OK;
}

/* Makes the metadata of the variant as `apply` will leave it, once that metadata is on disk. `apply` is given
 * copies here, so it may only assign and exchange. */
static status_t describe_outcome(struct task *task, void (*apply)(struct task *, struct variant *),
                                 const struct generation *current) {
    struct task task_copy = *task;
    struct variant outcome = *task->variant;
    apply(&task_copy, &outcome);
    return variant_to_metadata(&outcome, current, &task->metadata);
}

static void exchange(char **a, char **b) {
    char *old = *a;
    *a = *b;
    *b = old;
}

static void retire(struct generation *generation) {
    lease_void_generation(generation);
    catalog_retire(generation);
}

void variant_switch_generation(struct variant *variant, struct generation *next) {
    struct generation *old = variant->current;
    variant->current = next;
    retire(old);
}

static status_t remove_doomed(struct change *change) {
    const struct task *task = task_of(change);
    return task->doomed ? generation_remove_files(task->doomed) : ST_OK;
}

/* One step on the loop, so every read is answered from the old generation or from the new. */
static void switch_and_finish(struct task *task, struct generation *next) {
    task->doomed = generation_retain(task->variant->current);
    variant_switch_generation(task->variant, next);
    waiters_resume(task->variant->core);
    submit(task, NULL, remove_doomed, finish);
}

static status_t prepare_metadata(struct change *change) {
    struct task *task = task_of(change);
    struct variant *variant = task->variant;
    variant->unsaved = false;
    return variant->current && variant->on_disk
               ? variant_to_metadata(variant, variant->current, &task->metadata)
               : ST_OK;
}

/* A generation's files go only after the metadata has stopped naming it. */
static status_t write_metadata(struct change *change) {
    const struct task *task = task_of(change);
    if (task->metadata.size)
        TRY(variant_files_write(&task->variant->files, buffer_slice(&task->metadata)));
    return remove_doomed(change);
}

status_t variant_save(struct variant *variant, task_done *done, void *context) {
    struct task *task = task_new(variant, (struct task){.done = done, .context = context});
    return submit(task, prepare_metadata, write_metadata, finish);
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
    struct task *task = task_new(variant, (struct task){.done = done, .context = context});
    if (!task)
        return fail_memory();
    task->doomed = variant->copying ? generation_retain(variant->copying) : NULL;
    lease_void_generation(variant->current);
    if (variant->draft)
        lease_void_generation(variant->draft);
    catalog_remove(variant);
    return submit(task, NULL, destroy_files, finish);
}

static status_t prepare_creation(struct change *change) {
    struct task *task = task_of(change);
    struct variant *variant = task->variant;
    if (!variant->current)
        return fail(ST_NO_DATASET, "it was flushed meanwhile");
    task->creates_variant = !variant->on_disk;
    return variant_to_metadata(variant, variant->current, &task->metadata);
}

static status_t prepare_hidden_creation(struct change *change) {
    struct variant *variant = task_of(change)->variant;
    variant->is_hidden |= !variant->on_disk;
    return prepare_creation(change);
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
    struct task *task = task_new(variant, (struct task){0});
    if (task && !variant->draft)
        variant->is_hidden = false;
    return submit(task, prepare_creation, create_or_write, finish);
}

static status_t set_evidence(struct task *task, const json_t *evidence) {
    SCOPED_BUFFER text = {0};
    canonical_append(&text, evidence);
    TRY(buffer_status(&text));
    free(task->evidence);
    return (task->evidence = slice_duplicate(buffer_slice(&text))) ? ST_OK : fail_memory();
}

static status_t keep_builds(struct task *task) {
    json_auto_t *old = NULL;
    json_auto_t *joined = NULL;
    if (!task->variant->evidence || !strstr(task->variant->evidence, "\"" BUILDS_KEY "\":"))
        return ST_OK;
    TRY(canonical_parse(slice_of_text(task->variant->evidence), &old));
    TRY(canonical_parse(slice_of_text(task->evidence), &joined));
    TRY(heads_join(joined, old));
    json_auto_t *used = heads_pieces(joined);
    if (!used || !(task->unused_pieces = heads_pieces(old)))
        return fail_memory();
    for (void *at = json_object_iter(used); at; at = json_object_iter_next(used, at))
        json_object_del(task->unused_pieces, json_object_iter_key(at));
    TRY(set_evidence(task, joined));
    if (strlen(task->evidence) > MAX_CONFIG_SIZE)
        return fail(ST_FULL, "its list of builds takes more than %s; drop some with `phonocache flush --tag`",
                    SIZE_TEXT(MAX_CONFIG_SIZE));
    return ST_OK;
}

static status_t prepare_evidence(struct change *change) {
    struct task *task = task_of(change);
    TRY(keep_builds(task));
    exchange(&task->evidence, &task->variant->evidence);
    status_t status = prepare_hidden_creation(change);
    exchange(&task->evidence, &task->variant->evidence);
    return status;
}

/* For new evidence, and for a rebase. */
static status_t write_traced_metadata(struct change *change) {
    const struct task *task = task_of(change);
    const struct variant_files *files = &task->variant->files;
    TRY(data_directory_admit(files->home, FORMAT_TRACED));
    if (task->empty)
        TRY(variant_files_add_generation(files, task->empty->id));
    TRY(create_or_write(change));
    for (void *at = json_object_iter(task->unused_pieces); at;
         at = json_object_iter_next(task->unused_pieces, at))
        variant_files_remove_piece(files, piece_name_read(json_object_iter_key(at)).digest);
    return ST_OK;
}

static void finish_evidence(struct change *change, status_t status) {
    struct task *task = task_of(change);
    if (status == ST_OK)
        exchange(&task->evidence, &task->variant->evidence);
    else /* The new metadata may have reached the disk all the same. */
        task->variant->must_save = task->variant->unsaved = true;
    finish(change, status);
}

status_t variant_store_evidence(struct variant *variant, char *evidence, task_done *done, void *context) {
    struct task *task =
        task_new(variant, (struct task){.done = done, .context = context, .evidence = evidence});
    return submit(task, prepare_evidence, write_traced_metadata, finish_evidence);
}

static status_t write_piece(struct change *change) {
    const struct task *task = task_of(change);
    TRY(data_directory_admit(task->variant->files.home, FORMAT_TRACED));
    TRY(create_if_new(change));
    return variant_files_write_piece(&task->variant->files, task->piece);
}

status_t variant_store_piece(struct variant *variant, struct slice piece, task_done *done, void *context) {
    struct task *task = task_new(variant, (struct task){.done = done, .context = context, .piece = piece});
    return submit(task, prepare_hidden_creation, write_piece, finish);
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
        retire(variant->draft);
    variant->draft = draft;
    free(variant->draft_resume);
    variant->draft_resume = resume;
}

status_t variant_begin_draft(struct variant *variant, struct slice resume, task_done *done, void *context) {
    struct generation *draft = generation_new(variant, 0);
    char *copy = slice_duplicate(resume);
    struct task *task =
        draft && copy ? task_new(variant, (struct task){.done = done, .context = context}) : NULL;
    if (!task) {
        generation_release(draft);
        free(copy);
        return fail_memory();
    }
    variant->is_hidden = !variant_exists(variant);
    replace_draft(task, draft, copy);
    return submit(task, prepare_creation, create_draft, finish);
}

status_t variant_discard_draft(struct variant *variant, task_done *done, void *context) {
    variant->rebuilder = NULL;
    if (!variant->current)
        return fail(ST_NO_DATASET, "it was flushed during the rebuild");
    if (!variant_exists(variant) && !variant->evidence)
        return variant_drop(variant, done, context);
    struct task *task = task_new(variant, (struct task){.done = done, .context = context});
    if (task)
        replace_draft(task, NULL, NULL);
    return submit(task, prepare_metadata, write_metadata, finish);
}

static void apply_swap(struct task *task, struct variant *variant) {
    variant->draft = NULL;
    variant->rebuilder = NULL;
    variant->is_hidden = false;
    variant->release = 0;
    variant->revision = task->draft->id;
    if (task->rebase.to.version)
        variant->base = task->rebase.to;
    if (task->note) {
        exchange(&task->note, &variant->note);
        variant->note_author = task->author;
    }
}

static status_t prepare_swap(struct change *change) {
    struct task *task = task_of(change);
    const struct variant *variant = task->variant;
    if (variant->draft != task->draft)
        return fail(ST_NO_DATASET, "it was flushed during the rebuild");
    if (task->if_empty && variant->current->totals.records)
        return fail(ST_BUSY, "records have been stored in it meanwhile");
    if (task->rebase.to.version && task->rebase.to.version == variant->base.version &&
        variant_unpublished(variant, MARK_PUT))
        return ST_STALE;
    return describe_outcome(task, apply_swap, task->draft);
}

static void finish_swap(struct change *change, status_t status) {
    struct task *task = task_of(change);
    struct variant *variant = task->variant;
    if (status == ST_OK && variant->draft != task->draft)
        status = fail(ST_NO_DATASET, "it was flushed during the rebuild");
    if (status == ST_OK) {
        apply_swap(task, variant);
        switch_and_finish(task, task->draft);
        return;
    }
    /* Someone has put on top of the new version already, and the remote has the draft's records. */
    if (status == ST_STALE && (status = variant_discard_draft(variant, task->done, task->context)) == ST_OK) {
        task->done = NULL;
        finish(change, ST_OK);
        return;
    }
    /* The new metadata may have reached the disk all the same. */
    struct failure failure;
    failure_save(&failure, status);
    if (variant->current)
        variant_save(variant, NULL, NULL);
    finish(change, failure_restore(&failure));
}

status_t variant_swap(struct variant *variant, char *note, uid_t author, bool if_empty, struct base base,
                      task_done *done, void *context) {
    struct task parts = {.done = done,
                         .context = context,
                         .note = note,
                         .author = author,
                         .rebase.to = base,
                         .if_empty = if_empty};
    return submit(task_new(variant, parts), prepare_swap, write_metadata, finish_swap);
}

static status_t drop_builds(struct task *task) {
    json_auto_t *evidence = NULL;
    TRY(canonical_parse(slice_of_text(task->variant->evidence), &evidence));
    task->unused_pieces = heads_pieces(evidence);
    json_object_del(evidence, BUILDS_KEY);
    return set_evidence(task, evidence);
}

static void apply_rebase(struct task *task, struct variant *variant) {
    variant->base = task->rebase.to;
    if (!task->empty)
        return;
    if (task->rebase.forgets)
        exchange(&task->note, &variant->note);
    exchange(&task->evidence, &variant->evidence);
    variant->is_hidden = !variant->note;
    variant->precious = false;
    variant->release = 0;
    variant->revision = task->empty->id;
}

static status_t prepare_rebase(struct change *change) {
    struct task *task = task_of(change);
    struct variant *variant = task->variant;
    if (!variant->current)
        return fail(ST_STALE, "it was flushed meanwhile");
    TRY(variant_check_base(variant, task->rebase.from));
    task->creates_variant = !variant->on_disk;
    variant->is_hidden |= task->creates_variant;
    if (task->rebase.to.version == variant->base.version)
        task->rebase.to.seen = larger(task->rebase.to.seen, variant->base.seen);
    if (task->rebase.discards && variant_unpublished(variant, MARK_PUT))
        return fail(ST_DENIED, "it has values that were put, and never pushed");
    if (task->rebase.discards && !task->creates_variant) {
        if (variant->evidence)
            TRY(drop_builds(task));
        if (!(task->empty = generation_new(variant, 0)))
            return fail_memory();
    }
    return describe_outcome(task, apply_rebase, task->empty ? task->empty : variant->current);
}

/* A write that was queued behind this task finds its generation retired, and is judged again. */
static void finish_rebase(struct change *change, status_t status) {
    struct task *task = task_of(change);
    struct variant *variant = task->variant;
    if (status == ST_OK && !variant->current)
        status = fail(ST_STALE, "it was flushed meanwhile");
    if (status != ST_OK) {
        /* The new metadata may have reached the disk all the same. */
        if (task->metadata.size)
            variant->must_save = variant->unsaved = true;
        finish(change, status);
        return;
    }
    if (variant->base.version && variant->base.version != task->rebase.to.version)
        generation_drop_hints(variant->current);
    apply_rebase(task, variant);
    if (task->empty)
        switch_and_finish(task, generation_retain(task->empty));
    else
        finish(change, ST_OK);
}

status_t variant_rebase(struct variant *variant, struct rebase rebase, task_done *done, void *context) {
    struct task *task = task_new(variant, (struct task){.done = done, .context = context, .rebase = rebase});
    return submit(task, prepare_rebase, write_traced_metadata, finish_rebase);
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
