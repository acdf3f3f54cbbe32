/* A variant's directory: its checksummed metadata, and a subdirectory per generation.
 * It appears and disappears by a rename, so a crash leaves it whole or absent.
 *
 * Whatever changes it first makes sure that its metadata is the one that this daemon last read or wrote,
 * and otherwise displaces the data directory. One thread at a time may use it. */
#pragma once

#include "data_directory.h"
#include "identity.h"

struct variant_files {
    struct data_directory *home;
    char name[DIRECTORY_NAME_LENGTH + 1];
    bool exists;
    uint64_t versions[2]; /* of the metadata; after a failed write it may be either */
};

/* A generation's directory, from among the variants. */
struct path variant_files_generation(const struct variant_files *files, uint64_t generation);

/* ST_UNAVAILABLE if the directory was removed or replaced. */
MUST_CHECK status_t variant_files_check(const struct variant_files *files);

/* Creates the directory with its metadata and an empty first generation. */
MUST_CHECK status_t variant_files_create(struct variant_files *files, struct slice metadata,
                                         uint64_t generation);
MUST_CHECK status_t variant_files_destroy(struct variant_files *files);

MUST_CHECK status_t variant_files_write(struct variant_files *files, struct slice metadata);
/* ST_CORRUPT if the metadata fails its checksum. */
MUST_CHECK status_t variant_files_read(struct variant_files *files, struct buffer *metadata);

/* Pieces of builds; see build_heads.h. Any thread may read one, and gets ST_MISS if it is not there. */
MUST_CHECK status_t variant_files_write_piece(const struct variant_files *files, struct slice piece);
MUST_CHECK status_t variant_files_read_piece(const struct data_directory *home, const char *folder,
                                             uint64_t digest, struct buffer *piece);
void variant_files_remove_piece(const struct variant_files *files, uint64_t digest);

MUST_CHECK status_t variant_files_add_generation(const struct variant_files *files, uint64_t generation);
/* These two are for a generation whose environment has ended. */
MUST_CHECK status_t variant_files_remove_generation(const struct variant_files *files, uint64_t generation);
/* It takes the place of any earlier "damaged". */
MUST_CHECK status_t variant_files_keep_damaged(const struct variant_files *files, uint64_t generation);

/* Removes every generation but these two, as a crash during a rebuild can leave others. ST_CORRUPT, and
 * nothing is removed, if there are others while `current` is missing: the metadata is then not theirs. */
MUST_CHECK status_t variant_files_sweep(const struct variant_files *files, uint64_t current, uint64_t draft);

/* Renames a directory that cannot be loaded, so that its name can be used again. */
void variant_files_set_aside(struct variant_files *files);

/* Calls `found` with each variant until that fails, and removes what an interrupted create or destroy left.
 */
MUST_CHECK status_t variant_files_scan(struct data_directory *home,
                                       status_t (*found)(void *context, struct variant_files files),
                                       void *context);
/* ST_UNAVAILABLE if someone else has added or removed a variant since the scan. */
MUST_CHECK status_t variant_files_check_listing(struct data_directory *home);
size_t variant_files_count_set_aside(const struct data_directory *home);
