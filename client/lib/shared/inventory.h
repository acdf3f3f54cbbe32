/* The keys that the daemon and the remote have between them. */
#pragma once

#include "link.h"

MUST_CHECK status_t inventory_count(pc_dataset *dataset, struct edition *edition, uint64_t *records);

/* Starts zeroed. */
struct inventory {
    pc_key_list *list;
    struct slice *keys; /* in byte order, each once */
    size_t count;
};

/* ST_MISS if the daemon's keys are all that there is. Call inventory_fini() in any case. */
MUST_CHECK status_t inventory_init(struct inventory *inventory, pc_dataset *dataset);
void inventory_fini(struct inventory *inventory);

/* Adds the keys of these shards. With `remembers`, they become the link's recent ones. */
MUST_CHECK status_t inventory_add_shards(struct link *link, const struct edition *edition,
                                         const struct live_shard *shards, size_t count, bool remembers,
                                         pc_key_list *keys);

/* Whoever deletes a record expects it to be gone, and has to be told if the remote's will show instead. */
void inventory_warn_of_deletion(pc_dataset *dataset, const pc_bytes *keys, size_t count);
void inventory_warn_of_flush(pc_dataset *dataset);
