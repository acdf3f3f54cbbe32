#include "variant.h"

#include <stdlib.h>

struct variant *variant_new(struct core *core, struct slice name, struct slice config) {
    struct variant *variant = calloc(1, sizeof *variant);
    if (!variant)
        return NULL;
    variant->core = core;
    variant->references = 1;
    identity_init(&variant->identity, name, config);
    variant->files.home = core->options.directory;
    identity_directory(&variant->identity, variant->files.name);
    variant->config = slice_duplicate(config);
    if (variant->config)
        return variant;
    variant_release(variant);
    return NULL;
}

struct variant *variant_retain(struct variant *variant) {
    variant->references++;
    return variant;
}

void variant_release(struct variant *variant) {
    if (!variant || --variant->references)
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
