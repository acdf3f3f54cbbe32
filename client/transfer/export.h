/* Writes a snapshot of a dataset to a file or a folder. */
#pragma once

#include "phonocache.h"
#include "reporter.h"

struct export_options {
    const char *name;
    const char *path;           /* "-" is stdout */
    const char *format, *field; /* each may be NULL */
    bool uncompressed;          /* for a pack */
    const struct reporter *reporter;
};

MUST_CHECK status_t export_dataset(pc_cache *cache, const struct export_options *options);
