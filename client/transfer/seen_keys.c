#include "seen_keys.h"

#include <stdlib.h>

#include "checksum.h"

struct seen_key {
    uint64_t hash; /* 0 for a free slot */
    uint64_t digest;
};

static struct seen_key *find(const struct seen_keys *seen, uint64_t hash) {
    size_t at = hash % seen->capacity;
    while (seen->slots[at].hash && seen->slots[at].hash != hash)
        at = (at + 1) % seen->capacity;
    return &seen->slots[at];
}

static status_t grow(struct seen_keys *seen) {
    struct seen_keys grown = {.count = seen->count, .capacity = larger(2 * seen->capacity, 1024)};
    if (!(grown.slots = calloc(grown.capacity, sizeof *grown.slots)))
        return fail_memory();
    for (size_t i = 0; i < seen->capacity; i++)
        if (seen->slots[i].hash)
            *find(&grown, seen->slots[i].hash) = seen->slots[i];
    free(seen->slots);
    *seen = grown;
    return ST_OK;
}

status_t seen_keys_add(struct seen_keys *seen, struct slice key, uint64_t digest, bool *is_new,
                       uint64_t *first) {
    if (4 * seen->count >= 3 * seen->capacity)
        TRY(grow(seen));
    uint64_t hash = larger(checksum_64(key, 0), 1);
    struct seen_key *slot = find(seen, hash);
    *is_new = slot->hash == 0;
    if (*is_new) {
        *slot = (struct seen_key){hash, digest};
        seen->count++;
    }
    *first = slot->digest;
    return ST_OK;
}

void seen_keys_fini(struct seen_keys *seen) {
    free(seen->slots);
}
