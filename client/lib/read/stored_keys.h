/* The keys of all of a variant's records, which the daemon and the remote have between them. build_keys.c
 * narrows them down to those of its builds. */
#pragma once

#include "tracker.h"

/* Goes through the keys a page at a time. Keys that have to be sorted come as one page. */
struct pc_keys {
    pc_dataset *dataset;
    pc_key_list page;
    size_t next; /* in the page */
    bool has_asked_builds, has_asked_remote, is_last_page;
    struct answer last; /* with the daemon's cursor */
};

void keys_fini(pc_keys *keys);

/* As pc_keys_next(), pc_key_list_add_all() and pc_dataset_count(), for all the variant's records. */
MUST_CHECK status_t stored_keys_next(pc_keys *keys, pc_bytes *key);
MUST_CHECK status_t key_list_add_stored(pc_key_list *list, pc_dataset *dataset);
MUST_CHECK status_t dataset_count_stored(pc_dataset *dataset, uint64_t *records);
/* Adds all that stored_keys_next() has yet to give. */
MUST_CHECK status_t key_list_add_rest(pc_key_list *list, pc_keys *keys);

/* Fills an empty list with the keys of both, in byte order. ST_MISS if the daemon's are all that there is. */
MUST_CHECK status_t stored_keys_with_remote(pc_dataset *dataset, pc_key_list *keys);

/* Adds the keys of these shards. With `remembers`, they become the tracker's recent ones. */
MUST_CHECK status_t stored_keys_add_shards(struct tracker *tracker, const struct remote_snapshot *snapshot,
                                           const struct live_shard *shards, size_t count, bool remembers,
                                           pc_key_list *keys);
