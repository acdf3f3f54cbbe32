#include "snapshot.h"

#include <stdlib.h>

#include "catalog.h"
#include "variant_copy.h"
#include "waiters.h"

static struct snapshot *snapshot_of(struct job *job) {
    return CONTAINER_OF(job, struct snapshot, job);
}

static void remove_file(struct job *job) {
    snapshot_file_remove(&snapshot_of(job)->file);
}

static void free_snapshot(struct job *job) {
    struct snapshot *snapshot = snapshot_of(job);
    snapshot->core->snapshot_count--;
    catalog_unpin(snapshot->generation);
    free(snapshot);
}

static void clear_away(struct snapshot *snapshot) {
    snapshot->job = (struct job){.run = remove_file, .done = free_snapshot};
    core_submit(snapshot->core, LANE_READ, &snapshot->job);
}

void snapshot_abandon(struct snapshot *snapshot) {
    if (snapshot)
        snapshot->abandoned = true;
    if (snapshot && snapshot->written)
        clear_away(snapshot);
}

static bool is_unwanted(const struct snapshot_file *file) {
    const struct snapshot *snapshot = CONTAINER_OF(file, const struct snapshot, file);
    return snapshot->abandoned || snapshot->generation->retired;
}

static void write_file(struct job *job) {
    struct snapshot *snapshot = snapshot_of(job);
    failure_save(&snapshot->result, snapshot_file_write(&snapshot->file));
}

static void announce(struct job *job) {
    struct snapshot *snapshot = snapshot_of(job);
    struct core *core = snapshot->core;
    snapshot->written = true;
    if (failure_restore(&snapshot->result) == ST_CORRUPT)
        variant_salvage(snapshot->generation);
    waiters_wake(core, snapshot->file.seed);
    if (snapshot->abandoned)
        clear_away(snapshot);
    waiters_resume(core);
}

struct snapshot *snapshot_begin(struct generation *generation) {
    struct snapshot *snapshot = calloc(1, sizeof *snapshot);
    if (!snapshot)
        return NULL;
    snapshot->job = (struct job){.run = write_file, .done = announce};
    snapshot->core = generation->variant->core;
    snapshot->generation = catalog_pin(generation);
    snapshot->file = (struct snapshot_file){.environment = generation->environment,
                                            .seed = generation->variant->identity.seed,
                                            .is_unwanted = is_unwanted,
                                            .fd = -1,
                                            .read_only_fd = -1};
    snapshot->core->snapshot_count++;
    core_submit(snapshot->core, LANE_COPY, &snapshot->job);
    return snapshot;
}
