/* Stores what other tools' files, or packs, hold. */
#pragma once

#include "intake.h"
#include "value_options.h"

struct import_options {
    const char *name;
    char *const *paths;
    size_t path_count;
    const char *format, *config, *root, *tsv, *dictionary; /* as the flags of `import`; each may be NULL */
    struct value_options values;
    bool check_only;
    const struct reporter *reporter;
    /* Called once all is read, before any failure for what was skipped. `dataset` is NULL after a mere check.
     */
    void (*summary)(void *context, const struct intake_counts *counts, const pc_dataset *dataset);
    void *context;
};

MUST_CHECK status_t import_paths(pc_cache *cache, const struct import_options *options);
