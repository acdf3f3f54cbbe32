/* A variant's records as of one commit. Its indexes are fetched as they are needed. Any thread may use it,
 * also across a fork, as it takes no lock. */
#pragma once

#include "commit.h"
#include "remote.h"
#include "table.h"

struct edition {
    _Atomic size_t references;
    struct commit commit;
    _Atomic(struct loaded_segment *) loaded[MAX_SEGMENTS];
};

/* A record's place. */
struct found {
    struct locator at;
    struct shard_object shard;
};

/* With the commit numbered 0. NULL without memory. */
struct edition *edition_new(void);
struct edition *edition_retain(struct edition *edition);
void edition_release(struct edition *edition);

/* What these two give lasts as long as the edition. */
MUST_CHECK status_t edition_segment(const struct remote *remote, struct edition *edition, size_t index,
                                    const struct segment **segment);
MUST_CHECK status_t edition_piece(const struct remote *remote, struct edition *edition, size_t index,
                                  size_t piece, struct locators *locators);

MUST_CHECK status_t edition_load_segments(const struct remote *remote, struct edition *edition);
MUST_CHECK status_t edition_load_all(const struct remote *remote, struct edition *edition);
/* Fetches, side by side, all that it takes to find these keys. They lie `stride` bytes apart. */
MUST_CHECK status_t edition_prepare(const struct remote *remote, struct edition *edition,
                                    const struct key_digest *keys, size_t count, size_t stride);
/* Leaves a size of 0 if the key has no record. */
MUST_CHECK status_t edition_find(const struct remote *remote, struct edition *edition, struct key_digest key,
                                 struct found *found);
