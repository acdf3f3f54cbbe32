/* Housekeeping in a remote. */
#pragma once

#include "remote_variant.h"

struct collected {
    uint64_t objects, bytes; /* deleted */
    uint64_t joined;         /* shards */
};

/* Moves the records of small or mostly outdated shards into full ones, and merges all segments. */
MUST_CHECK status_t collect_small_shards(const struct remote *remote, struct collected *collected);
/* Deletes the objects that are older than the Unix time `before`, and that no commit has named since. */
MUST_CHECK status_t collect_unnamed(const struct remote *remote, uint64_t before, bool is_dry,
                                    struct collected *collected);
/* The same for what killed writers have left half written. */
MUST_CHECK status_t collect_incoming(const struct store *store, uint64_t before, bool is_dry,
                                     struct collected *collected);
