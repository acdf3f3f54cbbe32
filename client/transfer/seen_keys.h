/* The keys that an import has met, with a digest of each one's value: 21 to 43 bytes a key. */
#pragma once

#include "bytes.h"

/* Starts zeroed. */
struct seen_keys {
    struct seen_key *slots;
    size_t count, capacity;
};

/* Remembers the key if it is new. Either way `*first` is the digest that it came with first. */
MUST_CHECK status_t seen_keys_add(struct seen_keys *seen, struct slice key, uint64_t digest, bool *is_new,
                                  uint64_t *first);
void seen_keys_fini(struct seen_keys *seen);
