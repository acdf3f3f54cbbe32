/* The daemon's directory: its locks, which admit one daemon, and its format.
 *
 * People move, copy, replace and remove it under a running daemon. So it is opened once and becomes the
 * working directory, and its path is used for messages alone. A daemon follows its directory when that moves.
 * If a part of it is removed or replaced, the directory is "displaced": no write is acknowledged any more,
 * and the daemon has to read it afresh. */
#pragma once

#include "claim.h"
#include "files.h"

struct data_directory {
    struct path path; /* as it was at the start */
    int root, variants, lock;
    struct claim claim;
    uint64_t known_folders; /* for the write lane: the sum of the hashes of the variants' folder names */
    unsigned format;        /* for the write lane: the one that it is marked with */
    _Atomic bool displaced;
};

/* Creates the directory if need be, and locks it. ST_BUSY if another daemon has it. */
MUST_CHECK status_t data_directory_init(struct data_directory *directory, const char *path);
/* Waits until nothing among the variants has changed for a second. One that is half copied would pass for
 * damaged. */
void data_directory_await_quiet(const struct data_directory *directory);
/* Takes a displaced directory as it now is. Fails if that is being removed. */
MUST_CHECK status_t data_directory_reopen(struct data_directory *directory);
/* For the write lane, before it stores anything of this format. An older release would take that for damage,
 * and from now on refuses the directory instead. */
MUST_CHECK status_t data_directory_admit(struct data_directory *directory, unsigned format);
void data_directory_fini(struct data_directory *directory);

/* Where it is now. */
struct path data_directory_path(const struct data_directory *directory);
/* An absolute path for one that may start in it. */
struct path data_directory_resolve(const struct data_directory *directory, const char *path);
/* For messages: the path of something among the variants. */
struct path data_directory_describe(const struct data_directory *directory, const char *name);

/* The rest is for any thread, and needs nothing from a local disk. */

/* ST_UNAVAILABLE if it is displaced. */
MUST_CHECK status_t data_directory_check(struct data_directory *directory);
/* Marks it as displaced, since the part at this path is not the one that the daemon knew. Gives
 * ST_UNAVAILABLE.
 */
MUST_CHECK status_t data_directory_displace(struct data_directory *directory, const char *part);

struct disk_space {
    uint64_t size, free;
};

/* All is free on a filesystem that does not tell. */
struct disk_space data_directory_space(const struct data_directory *directory);
