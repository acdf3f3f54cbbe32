/* One task's part of a build on a cluster. A row belongs to a shard by its key alone. */
#pragma once

#include "pack.h"
#include "reporter.h"

/* Reads "I/N", or for "auto" what launcher_find_place() finds. */
MUST_CHECK status_t shard_parse(const char *text, const struct reporter *reporter, struct shard *shard);
/* Counts the row into the digest of all rows, and says whether it is this shard's. */
bool shard_admit(struct shard *shard, struct slice key, struct slice text);
/* `output` is a .pack, or the folder to name one in, which is created. */
MUST_CHECK status_t shard_path(const struct shard *shard, const char *name, const char *output,
                               struct path *path);
