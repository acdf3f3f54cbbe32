/* A variant's records as of one commit. Its indexes are fetched as they are needed. Any thread may use it,
 * also across a fork, as it takes no lock. */
#pragma once

#include "commit_object.h"
#include "key_index.h"
#include "remote_variant.h"

struct remote_snapshot {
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
struct remote_snapshot *snapshot_new(void);
struct remote_snapshot *snapshot_retain(struct remote_snapshot *snapshot);
void snapshot_release(struct remote_snapshot *snapshot);

/* What these two give lasts as long as the snapshot. */
MUST_CHECK status_t snapshot_segment(const struct remote *remote, struct remote_snapshot *snapshot,
                                     size_t index, const struct segment **segment);
MUST_CHECK status_t snapshot_piece(const struct remote *remote, struct remote_snapshot *snapshot,
                                   size_t index, size_t piece, struct locators *locators);

MUST_CHECK status_t snapshot_load_segments(const struct remote *remote, struct remote_snapshot *snapshot);
MUST_CHECK status_t snapshot_load_all(const struct remote *remote, struct remote_snapshot *snapshot);
/* Fetches, side by side, all that it takes to find these keys. They lie `stride` bytes apart. */
MUST_CHECK status_t snapshot_prepare(const struct remote *remote, struct remote_snapshot *snapshot,
                                     const struct key_digest *keys, size_t count, size_t stride);
/* Leaves a size of 0 if the key has no record. */
MUST_CHECK status_t snapshot_find(const struct remote *remote, struct remote_snapshot *snapshot,
                                  struct key_digest key, struct found *found);

static inline bool snapshot_has_records(const struct remote_snapshot *snapshot) {
    return snapshot && snapshot->commit.records;
}

/* Whether each key of `known`, which may be NULL, still has its record in the same place. */
static inline bool snapshot_has_same_places(const struct remote_snapshot *known,
                                            const struct remote_snapshot *snapshot) {
    return known && known->commit.version == snapshot->commit.version &&
           known->commit.changed == snapshot->commit.changed;
}

static inline void scoped_snapshot_release(struct remote_snapshot **snapshot) {
    snapshot_release(*snapshot);
}

#define SCOPED_SNAPSHOT SCOPED(scoped_snapshot_release) struct remote_snapshot
