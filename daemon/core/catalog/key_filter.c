#include "key_filter.h"

#include <stdlib.h>

/* A full level is followed by one four times as large. The last has 8 MiB, and takes all further keys. */
enum { FIRST_LEVEL_WORDS = 256, KEYS_PER_WORD = 4 };

static size_t words_in(size_t level) {
    return (size_t)FIRST_LEVEL_WORDS << 2 * level;
}

static uint64_t *word_of(const struct key_filter *filter, size_t level, uint64_t key_hash) {
    return &filter->levels[level][key_hash >> 32 & (words_in(level) - 1)];
}

static uint64_t bits_of(uint64_t key_hash) {
    uint64_t bits = 0;
    for (unsigned shift = 0; shift < 30; shift += 6)
        bits |= 1ULL << (key_hash >> shift & 63);
    return bits;
}

bool key_filter_may_have(const struct key_filter *filter, uint64_t key_hash) {
    uint64_t bits = bits_of(key_hash);
    for (size_t level = 0; level < filter->level_count; level++)
        if ((*word_of(filter, level, key_hash) & bits) == bits)
            return true;
    return !filter->is_complete;
}

void key_filter_add(struct key_filter *filter, uint64_t key_hash) {
    if (key_filter_may_have(filter, key_hash))
        return;
    if (!filter->level_count || (!filter->room && filter->level_count < KEY_FILTER_LEVELS)) {
        size_t words = words_in(filter->level_count);
        if (!(filter->levels[filter->level_count++] = calloc(words, sizeof(uint64_t)))) {
            key_filter_fini(filter);
            return;
        }
        filter->room = words * KEYS_PER_WORD;
    }
    if (filter->room)
        filter->room--;
    *word_of(filter, filter->level_count - 1, key_hash) |= bits_of(key_hash);
}

void key_filter_fini(struct key_filter *filter) {
    for (size_t level = 0; level < filter->level_count; level++)
        free(filter->levels[level]);
    *filter = (struct key_filter){0};
}
