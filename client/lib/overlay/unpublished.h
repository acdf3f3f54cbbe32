/* The daemon's marks on the records that the remote has yet to get. */
#pragma once

#include "key_list.h"

/* Starts zeroed. */
struct marked_keys {
    pc_key_list keys;
    struct buffer marks; /* a uint64 for each; 0 if it has none */
};

static inline uint64_t marked_keys_mark(const struct marked_keys *marked, size_t index) {
    return ((const uint64_t *)marked->marks.data)[index];
}

MUST_CHECK status_t marked_keys_add(struct marked_keys *marked, struct slice key, uint64_t mark);
void marked_keys_fini(struct marked_keys *marked);
#define SCOPED_MARKED_KEYS SCOPED(marked_keys_fini) struct marked_keys

/* Those of `keys` that the daemon has. Without `keys`, all its records, or its unpublished results. */
MUST_CHECK status_t unpublished_list(pc_dataset *local, const pc_key_list *keys, bool only_results,
                                     struct marked_keys *marked);
/* Takes away these very marks, and counts the puts that have another by now. */
MUST_CHECK status_t unpublished_clear(pc_dataset *local, const struct marked_keys *marked, size_t *missed);
/* True also if that cannot be told. */
bool unpublished_has(pc_dataset *dataset, pc_bytes key);
