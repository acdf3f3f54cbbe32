#include "variant.h"

#include <stdlib.h>

#include "hints.h"

struct variant *variant_new(struct core *core, struct slice name, struct slice config, uint64_t generation) {
    struct variant *variant = calloc(1, sizeof *variant);
    if (!variant)
        return NULL;
    variant->core = core;
    variant->references = 1;
    identity_init(&variant->identity, name, config);
    variant->files.home = core->options.directory;
    identity_directory(&variant->identity, variant->files.name);
    if ((variant->config = slice_duplicate(config)) &&
        (variant->current = generation_new(variant, generation)))
        return variant;
    variant_release(variant);
    return NULL;
}

void variant_release(struct variant *variant) {
    if (--variant->references)
        return;
    free(variant->note);
    free(variant->evidence);
    free(variant->draft_resume);
    free(variant->config);
    free(variant);
}

void variant_set_note(struct variant *variant, char *note, uid_t author) {
    free(variant->note);
    variant->note = note;
    variant->note_author = author;
}

void variant_touch(struct variant *variant) {
    variant->last_used_micros = clock_wall_micros();
    variant->unsaved = true;
}

void variant_count_computed(struct variant *variant, size_t values, uint64_t micros) {
    variant->counters.computed += values;
    variant->counters.compute_micros += smaller(micros, 1ULL << 40);
}

status_t variant_check_base(const struct variant *variant, struct base expected) {
    return expected.version == variant->base.version && expected.seen <= variant->base.seen
               ? ST_OK
               : fail(ST_STALE, "its records lie on another version or commit of the remote");
}

uint64_t variant_unpublished(const struct variant *variant, enum mark_kind kind) {
    const struct totals *totals = &variant->current->totals;
    if (totals->marks.are_kept)
        return totals->marks.of[kind];
    return kind == MARK_PUT && variant->precious ? totals->records : 0;
}

void variant_prepare_marks(const struct generation *generation, bool has_remote, struct edit_list *list) {
    const struct variant *variant = generation->variant;
    list->keeps_marks = has_remote || (generation == variant->current && variant->base.version);
    list->old_mark = variant->precious ? MARK_PUT : MARK_NONE;
}

bool variant_may_change(const struct variant *variant, uid_t uid) {
    return uid == variant->owner || uid == variant->core->uid || uid == 0;
}

status_t variant_check_change(const struct variant *variant, uid_t uid) {
    if (!variant_may_change(variant, uid))
        return fail(ST_DENIED, "it belongs to uid %u; ask that user or root", variant->owner);
    return ST_OK;
}

bool variant_may_store(const struct variant *variant, uid_t uid) {
    return variant->shared || variant_may_change(variant, uid);
}

struct generation *generation_new(struct variant *variant, uint64_t id) {
    struct core *core = variant->core;
    if (id == 0)
        id = core_new_id(core);
    core->last_id = larger(core->last_id, id);

    struct generation *generation = calloc(1, sizeof *generation);
    struct path name = variant_files_generation(&variant->files, id);
    if (!generation || !(generation->environment = environment_new(core->options.directory, name.text))) {
        free(generation);
        return NULL;
    }
    generation->variant = variant;
    variant->references++;
    generation->references = 1;
    generation->id = id;
    if (!variant->first_generation)
        variant->first_generation = variant->revision = id;
    return generation;
}

struct generation *generation_retain(struct generation *generation) {
    generation->references++;
    return generation;
}

void generation_release(struct generation *generation) {
    if (!generation || --generation->references)
        return;
    environment_free(generation->environment);
    buffer_fini(&generation->unhinted);
    key_filter_fini(&generation->keys);
    variant_release(generation->variant);
    free(generation);
}

void generation_drop_hints(struct generation *generation) {
    hints_free(generation->hints);
    generation->hints = NULL;
}

status_t generation_remove_files(const struct generation *generation) {
    environment_end(generation->environment);
    return variant_files_remove_generation(&generation->variant->files, generation->id);
}
