/* Which shards a snapshot has, and which of their records count. */
#pragma once

#include "items.h"
#include "remote_snapshot.h"

struct live_shard {
    struct shard_object shard;
    uint64_t records, bytes;
    const struct gap *gaps; /* sorted */
    size_t gap_count;
};

bool live_shard_has(const struct live_shard *live, uint32_t offset);

/* In the order in which they were committed. */
struct shard_list {
    struct live_shard *items;
    size_t count;
    size_t listed; /* with the emptied ones */
    struct buffer gaps;
};

/* Of the segments from `first` on, without the shards that their gaps have emptied. Call shard_list_fini()
 * even if this fails. */
MUST_CHECK status_t shard_list_init(struct shard_list *list, const struct remote *remote,
                                    struct remote_snapshot *snapshot, size_t first);
void shard_list_fini(struct shard_list *list);
#define SCOPED_SHARDS SCOPED(shard_list_fini) struct shard_list
/* Frees this node's copies of the shards that the snapshot does not have. */
void shard_list_drop_others(const struct remote *remote, struct remote_snapshot *snapshot);

/* One shard's footer, with a table that finds its records without the snapshot's. */
struct contents {
    _Atomic size_t references;
    struct shard_object shard;
    struct slice footer;
    size_t count;
    struct locator sorted[];
};

MUST_CHECK status_t contents_new(const struct remote *remote, const struct live_shard *shard,
                                 struct contents **contents);
struct footer_item contents_item(const struct contents *contents, const struct locator *at);
void contents_release(struct contents *contents);
