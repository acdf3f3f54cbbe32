/* A variant's directory: one checksummed description, and a subdirectory per generation.
 * It appears and disappears by a rename, so a crash leaves it whole or absent. */
#pragma once

#include "data_directory.h"

struct path variant_files_generation(const char *variant, uint64_t generation);

/* Creates the directory with its description and an empty first generation. */
MUST_CHECK status_t variant_files_create(const char *variant, struct slice description, uint64_t generation);
MUST_CHECK status_t variant_files_destroy(const char *variant);

MUST_CHECK status_t variant_files_write(const char *variant, struct slice description);
/* ST_CORRUPT if the description fails its checksum. */
MUST_CHECK status_t variant_files_read(const char *variant, struct buffer *description);

/* Renames a directory that has no readable description, so that its name can be used again. */
void variant_files_set_aside(const char *variant);
size_t variant_files_count_set_aside(const struct data_directory *directory);

/* Calls `found` with each variant's path, and removes what an interrupted create or destroy left. */
MUST_CHECK status_t variant_files_scan(const struct data_directory *directory,
                                       void (*found)(void *context, const char *variant), void *context);

/* Removes every generation but these two, as a crash during a rebuild can leave others. */
void variant_files_sweep(const char *variant, uint64_t current, uint64_t draft);
