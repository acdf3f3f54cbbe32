/* This node's copies of a variant's objects. However many processes want one, it is fetched once. An object
 * that the remote lacks, or has damaged, gives ST_CORRUPT. */
#pragma once

#include "fetched.h"
#include "remote_variant.h"

/* A checked index, or with `offset` a shard's footer. It is in memory alone if the disk has no room. */
MUST_CHECK status_t mirror_map(const struct remote *remote, struct object object, uint64_t offset,
                               struct slice *bytes);
void mirror_unmap(struct slice bytes);

/* `kind` is FETCHED_SHARD or FETCHED_FOOTER. -1 if there is no copy. */
int mirror_open(const struct remote *remote, struct object object, const char *kind);
bool mirror_is_coming(const struct remote *remote, struct object shard);
void mirror_drop(const struct remote *remote, struct object object, const char *kind);

/* Opens a shard's copy, which is fetched if need be, and then held. Its records are not checked. ST_FULL if
 * there is no room, and ST_BUSY if another process has stalled while fetching it. */
MUST_CHECK status_t mirror_fetch(const struct remote *remote, struct object shard, enum eviction reach,
                                 int *fd);
/* Appends part of a shard, straight from the remote. */
MUST_CHECK status_t mirror_read_range(const struct remote *remote, struct object shard, uint64_t offset,
                                      uint64_t size, struct buffer *out);

/* Those that no loader holds, and their footers. */
void mirror_drop_shards(const struct remote *remote, bool (*is_needless)(void *context, uint64_t tag),
                        void *context);

/* The size of all that was fetched; and the same, after which it is gone. */
uint64_t mirror_size(const char *folder);
uint64_t mirror_clear(const char *folder);

static inline void scoped_unmap(const struct slice *bytes) {
    mirror_unmap(*bytes);
}

#define SCOPED_MAPPING SCOPED(scoped_unmap) struct slice
