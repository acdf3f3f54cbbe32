#include "generation.h"

#include <stdlib.h>

#include "variant.h"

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
    generation->variant = variant_retain(variant);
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

status_t generation_remove_files(const struct generation *generation) {
    environment_end(generation->environment);
    return variant_files_remove_generation(&generation->variant->files, generation->id);
}
