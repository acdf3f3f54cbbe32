/* Reads and checks one record of a shard: from this node's copy, or else from the remote. */
#pragma once

#include "items.h"
#include "remote_snapshot.h"

/* Each fills `to`, which has room for all of the record, and opens it. The first waits for nothing but the
 * disk. */
bool shard_read_copy(const struct remote *remote, const struct found *found, uint8_t *to,
                     struct record *record);
/* Fetches a range, or the whole shard once it has been asked for a few. */
MUST_CHECK status_t shard_read(const struct remote *remote, const struct found *found, uint8_t *to,
                               struct record *record);

/* The same for a record's head and note, which point into `room`. The second fetches the shard's footer. */
bool shard_read_item_copy(const struct remote *remote, const struct found *found, struct buffer *room,
                          struct footer_item *item);
MUST_CHECK status_t shard_read_item(const struct remote *remote, const struct found *found,
                                    struct buffer *room, struct footer_item *item);

/* Fetches a shard and its footer unless they are here, and checks every record. `fetched` says whether it had
 * to. */
MUST_CHECK status_t shard_pull(const struct remote *remote, struct shard_object shard, bool *fetched);
