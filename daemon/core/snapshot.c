#include "snapshot.h"

#include <stdlib.h>

#include "catalog.h"
#include "variant_copy.h"
#include "waiters.h"

static struct export *export_of(struct job *job) {
    return CONTAINER_OF(job, struct export, job);
}

static void remove_file(struct job *job) {
    dump_remove(&export_of(job)->dump);
}

static void free_export(struct job *job) {
    struct export *export = export_of(job);
    export->core->export_count--;
    catalog_release(export->generation);
    free(export);
}

static void clear_away(struct export *export) {
    export->job = (struct job){.run = remove_file, .done = free_export};
    core_submit(export->core, LANE_READ, &export->job);
}

void export_abandon(struct export *export) {
    if (export)
        export->abandoned = true;
    if (export && export->written)
        clear_away(export);
}

static bool is_unwanted(const struct dump *dump) {
    const struct export *export = CONTAINER_OF(dump, const struct export, dump);
    return export->abandoned || export->generation->retired;
}

static void write_file(struct job *job) {
    struct export *export = export_of(job);
    failure_save(&export->result, dump_write(&export->dump));
}

static void announce(struct job *job) {
    struct export *export = export_of(job);
    struct core *core = export->core;
    export->written = true;
    if (failure_restore(&export->result) == ST_CORRUPT)
        variant_salvage(export->generation);
    waiters_wake(core, export->dump.seed);
    if (export->abandoned)
        clear_away(export);
    waiters_resume(core);
}

struct export *export_begin(struct generation *generation) {
    struct export *export = calloc(1, sizeof *export);
    if (!export)
        return NULL;
    export->job = (struct job){.run = write_file, .done = announce};
    export->core = generation->variant->core;
    export->generation = generation_retain(generation);
    export->dump = (struct dump){.environment = generation->environment,
                                 .seed = generation->variant->identity.seed,
                                 .is_unwanted = is_unwanted,
                                 .fd = -1,
                                 .read_only_fd = -1};
    export->core->export_count++;
    core_submit(export->core, LANE_COPY, &export->job);
    return export;
}
