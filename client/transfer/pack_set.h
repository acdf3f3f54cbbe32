/* Packs that are loaded together, such as the shards of one build. */
#pragma once

#include "intake.h"
#include "pack.h"

struct pack_file {
    char *path;
    FILE *spool; /* what came through a pipe, so that it can be read twice */
    char *name, *config;
    json_t *evidence;   /* may be NULL */
    bool is_old_format; /* that of 0.1.0 or 0.2.0 */
    struct shard shard;
    uint64_t identity; /* differs if anything in it does */
    uint64_t count;
};

/* Starts zeroed. */
struct pack_set {
    struct buffer files;
};

static inline size_t pack_set_count(const struct pack_set *set) {
    return set->files.size / sizeof(struct pack_file);
}

static inline struct pack_file *pack_set_file(const struct pack_set *set, size_t index) {
    return (struct pack_file *)set->files.data + index;
}

/* Adds a pack, or those in a folder, and reads their headers. */
MUST_CHECK status_t pack_set_add(struct pack_set *set, const char *path);
void pack_set_fini(struct pack_set *set);

/* Refuses packs with different configs, and shards of different builds. With `by_name`, a pack is only held
 * against those of its own name, and whole variants may differ. */
MUST_CHECK status_t pack_set_check_alike(const struct pack_set *set, bool by_name);
/* Says which shards are missing. False if any is. */
bool pack_set_report_missing(const struct pack_set *set, const struct reporter *reporter);

/* Opens the variant of `name` that the pack's records belong in. */
MUST_CHECK status_t pack_file_dataset(const struct pack_file *file, pc_cache *cache, const char *name,
                                      pc_dataset_options options, pc_dataset **dataset);
MUST_CHECK status_t pack_file_store_pieces(const struct pack_file *file, pc_dataset *dataset);
/* Both read every byte. */
MUST_CHECK status_t pack_check(const struct pack_file *files, size_t count, const struct reporter *reporter);
MUST_CHECK status_t pack_file_read(const struct pack_file *file, struct intake *intake);
