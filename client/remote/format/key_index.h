/* The index from keys to records. A segment names some shards, the pieces of a sorted table of their keys,
 * and the records that no longer count. Nothing here trusts its input, which has to be aligned to 8 bytes. */
#pragma once

#include "object.h"
#include "record.h"

enum { PIECE_KEYS = 16384, MAX_PIECE_BITS = 20 };

/* It has no seed, so the datasets of one corpus have their keys in one order. */
struct key_digest {
    uint8_t bytes[12];
};

struct locator {
    struct key_digest key;
    uint32_t note;   /* a digest of the record's trace, or of its note; 0 for neither */
    uint64_t source; /* the start of its source; 0 for none */
    uint64_t checksum;
    uint32_t shard; /* among its segment's */
    uint32_t offset;
    uint32_t size; /* 0 if the key was removed */
    uint32_t item; /* where in the shard's footer its head and its note are */
};

/* A record that lost to an earlier one, or was replaced or removed. */
struct gap {
    uint64_t shard; /* its tag */
    uint32_t offset, size;
};

struct segment {
    unsigned bits; /* of a digest's start, that choose its piece */
    const struct object *pieces;
    const struct shard_object *shards;
    const struct gap *gaps;
    size_t shard_count, gap_count;
};

struct locators {
    const struct locator *items;
    size_t count;
};

struct key_digest key_digest_of(struct slice key);
size_t key_digest_piece(struct key_digest key, unsigned bits);
/* For qsort(), of anything that starts with a key's digest. */
int key_digest_compare(const void *first, const void *second);
int gap_compare(const void *first, const void *second);

uint64_t locator_source(struct slice source);
/* Without its place. */
struct locator locator_of(const struct record *head, struct slice note);

static inline bool locator_has_same_inputs(const struct locator *a, const struct locator *b) {
    return a->source == b->source && a->note == b->note;
}

/* NULL if there is none. */
const struct locator *locators_find(struct locators sorted, struct key_digest key);
struct locators locators_in_piece(struct locators sorted, unsigned bits, size_t piece);

bool segment_parse(struct slice bytes, struct segment *segment);
void segment_format(const struct segment *segment, struct buffer *out);
