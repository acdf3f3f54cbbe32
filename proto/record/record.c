#include "record.h"

#include "description.h"
#include "text.h"

static const uint8_t signature[8] = RECORD_MAGIC "\1\0\0\0"; /* and the version */

enum {
    AT_CHECKSUM = 8,
    AT_PAYLOAD_SIZE = 16, /* the checksum covers the head from here on */
    AT_DESCRIPTION_SIZE = 24,
    AT_KEY_SIZE = 28,
    AT_SOURCE_SIZE = 30,
};

status_t record_check_key(struct slice key) {
    if (key.size == 0)
        return fail(ST_BAD_ARGUMENT, "a key cannot be empty");
    if (key.size > MAX_KEY_SIZE)
        return fail(ST_BAD_ARGUMENT, "key %s has %zu bytes; the limit is %d", QUOTE(key), key.size,
                    MAX_KEY_SIZE);
    if (!utf8_valid(key))
        return fail(ST_BAD_ARGUMENT, "key %s is not UTF-8", QUOTE(key));
    return ST_OK;
}

static size_t head_size(const struct record *record) {
    size_t named = RECORD_PREFIX_SIZE + record->key.size + record->source.size + record->description.size;
    return round_up(named + record_block_count(record) * sizeof(uint64_t), ARRAY_ALIGNMENT);
}

/* The block checksums end the head. */
static size_t block_checksum_at(const struct record *record, size_t block) {
    return record->head_size - (record_block_count(record) - block) * sizeof(uint64_t);
}

static uint64_t head_checksum(const struct record *record, uint64_t seed) {
    return checksum_64(slice_of(record->start + AT_PAYLOAD_SIZE, record->head_size - AT_PAYLOAD_SIZE), seed);
}

static uint64_t block_checksum(const struct record *record, size_t block, const uint8_t *bytes) {
    return checksum_64(slice_of(bytes, record_block_size(record, block)), 0);
}

uint8_t *record_begin(struct buffer *out, const struct record *parts) {
    size_t head = head_size(parts);
    uint8_t *start = buffer_extend(out, head + parts->payload_size);
    if (!start)
        return NULL;
    memset(start, 0, head);
    memcpy(start, signature, sizeof signature);
    store_le(start + AT_PAYLOAD_SIZE, parts->payload_size, 8);
    store_le(start + AT_DESCRIPTION_SIZE, parts->description.size, 4);
    store_le(start + AT_KEY_SIZE, parts->key.size, 2);
    store_le(start + AT_SOURCE_SIZE, parts->source.size, 2);
    slice_copy(slice_copy(slice_copy(start + RECORD_PREFIX_SIZE, parts->key), parts->source),
               parts->description);
    return start + head;
}

void record_seal(uint8_t *start, uint64_t seed) {
    struct record record;
    if (!record_locate(slice_of(start, RECORD_PREFIX_SIZE), &record))
        return;
    for (size_t block = 0; block < record_block_count(&record); block++) {
        const uint8_t *bytes = start + record.head_size + block * RECORD_BLOCK_SIZE;
        store_le(start + block_checksum_at(&record, block), block_checksum(&record, block, bytes), 8);
    }
    store_le(start + AT_CHECKSUM, head_checksum(&record, seed), 8);
}

bool record_locate(struct slice bytes, struct record *record) {
    const uint8_t *start = bytes.data;
    if (bytes.size < RECORD_PREFIX_SIZE || memcmp(start, signature, sizeof signature) != 0)
        return false;
    record->start = start;
    record->checksum = load_le(start + AT_CHECKSUM, 8);
    record->payload_size = load_le(start + AT_PAYLOAD_SIZE, 8);
    record->key = slice_of(start + RECORD_PREFIX_SIZE, load_le(start + AT_KEY_SIZE, 2));
    record->source = slice_of(record->key.data + record->key.size, load_le(start + AT_SOURCE_SIZE, 2));
    record->description =
        slice_of(record->source.data + record->source.size, load_le(start + AT_DESCRIPTION_SIZE, 4));
    if (record->payload_size > CEILING_VALUE_SIZE || record->key.size > MAX_KEY_SIZE)
        return false;
    record->head_size = head_size(record);
    return record->source.size == 0 || record->source.size == DIGEST_SIZE;
}

bool record_open_head(struct slice bytes, uint64_t seed, struct record *record) {
    return record_locate(bytes, record) && record->head_size <= bytes.size &&
           head_checksum(record, seed) == record->checksum;
}

bool record_block_intact(const struct record *record, size_t block, const uint8_t *bytes) {
    return block_checksum(record, block, bytes) ==
           load_le(record->start + block_checksum_at(record, block), 8);
}

bool record_open(struct slice bytes, uint64_t seed, struct record *record) {
    if (!record_open_head(bytes, seed, record) || record_size(record) > bytes.size)
        return false;
    for (size_t block = 0; block < record_block_count(record); block++)
        if (!record_block_intact(record, block,
                                 record->start + record->head_size + block * RECORD_BLOCK_SIZE))
            return false;
    return true;
}

size_t record_part_size(const struct record *record, struct slice blocks) {
    size_t size = record->head_size;
    for (size_t block = 0; block < smaller(record_block_count(record), 8 * blocks.size); block++)
        size += block_set_has(blocks, block) ? record_block_size(record, block) : 0;
    return size;
}

bool record_open_part(struct slice bytes, uint64_t seed, struct slice blocks, struct record *record) {
    if (!record_open_head(bytes, seed, record) || record_part_size(record, blocks) > bytes.size)
        return false;
    const uint8_t *at = record->start + record->head_size;
    for (size_t block = 0; block < smaller(record_block_count(record), 8 * blocks.size); block++) {
        if (!block_set_has(blocks, block))
            continue;
        if (!record_block_intact(record, block, at))
            return false;
        at += record_block_size(record, block);
    }
    return true;
}
