/* The hashes of the keys that were ever written to a generation, as Bloom filters. It tells without the disk
 * that a key is absent. One that is zeroed, or has run out of memory, may have any key. */
#pragma once

#include "bytes.h"

enum { KEY_FILTER_LEVELS = 7 };

struct key_filter {
    bool is_complete; /* set it while the generation is empty */
    size_t level_count, room;
    uint64_t *levels[KEY_FILTER_LEVELS];
};

void key_filter_add(struct key_filter *filter, uint64_t key_hash);
bool key_filter_may_have(const struct key_filter *filter, uint64_t key_hash);
void key_filter_fini(struct key_filter *filter);
