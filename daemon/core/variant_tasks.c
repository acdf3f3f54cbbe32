#include "variant_tasks.h"

#include <stdlib.h>

#include "catalog.h"
#include "variant_files.h"
#include "variant_json.h"
#include "writer.h"

struct task {
    struct change change;
    struct generation *generation;
    struct buffer description;
    task_done *done;
    void *context;
};

static struct task *task_of(struct change *change) {
    return CONTAINER_OF(change, struct task, change);
}

static void finish_task(struct change *change, status_t status) {
    struct task *task = task_of(change);
    if (task->done)
        task->done(task->context, status);
    generation_release(task->generation);
    buffer_fini(&task->description);
    free(task);
}

static struct task *task_new(struct variant *variant, task_done *done, void *context) {
    struct task *task = calloc(1, sizeof *task);
    if (task)
        *task = (struct task){.change.done = finish_task,
                              .generation = generation_retain(variant->current),
                              .done = done,
                              .context = context};
    return task;
}

static status_t describe(struct change *change) {
    struct task *task = task_of(change);
    struct variant *variant = task->generation->variant;
    variant->unsaved = false;
    return variant->current && variant->on_disk ? variant_describe(variant->current, &task->description)
                                                : ST_OK;
}

static status_t write_description(struct change *change) {
    const struct task *task = task_of(change);
    if (task->description.size == 0)
        return ST_OK;
    return variant_files_write(task->generation->variant->directory, buffer_slice(&task->description));
}

void variant_save_later(struct variant *variant) {
    struct task *task = task_new(variant, NULL, NULL);
    if (!task)
        return;
    task->change.prepare = describe;
    task->change.task = write_description;
    writer_submit(variant->core->writer, &task->change);
}

static status_t destroy_files(struct change *change) {
    const struct generation *generation = task_of(change)->generation;
    environment_end(generation->environment);
    return variant_files_destroy(generation->variant->directory);
}

status_t variant_drop(struct variant *variant, task_done *done, void *context) {
    struct task *task = task_new(variant, done, context);
    if (!task)
        return fail_memory();
    struct writer *writer = variant->core->writer;
    catalog_remove(variant);
    task->change.task = destroy_files;
    writer_submit(writer, &task->change);
    return ST_OK;
}
