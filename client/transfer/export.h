/* Writes a snapshot of a dataset to a file or a folder. */
#pragma once

#include "pack.h"
#include "phonocache.h"
#include "reporter.h"

struct export_options {
    const char *name;
    const char *path;           /* "-" is stdout */
    const char *format, *field; /* each may be NULL */
    const struct reporter *reporter;
};

MUST_CHECK status_t export_dataset(pc_cache *cache, const struct export_options *options);

/* For a pack of records that the caller chooses. */
MUST_CHECK status_t export_pack_add(struct pack_writer *writer, pc_query query, const pc_value *value);
