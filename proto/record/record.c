#include "record.h"

#include "description.h"
#include "text.h"
#include "trace.h"

enum {
    AT_FORMAT = 4,
    AT_TRACE_SIZE = 5, /* in units of TRACE_ALIGNMENT */
    AT_CHECKSUM = 8,
    AT_PAYLOAD_SIZE = 16, /* the checksum covers the head from here on */
    AT_PLAIN_SIZE = 20,   /* of a coded record, whose payload size has 4 bytes */
    AT_DESCRIPTION_SIZE = 24,
    AT_KEY_SIZE = 28,
    AT_SOURCE_SIZE = 30,
    AT_FLAGS = 31, /* in format 3: whether it is coded, plus twice its halvings */
};

/* Small blocks let a crop read little else, and each costs a checksum in the head. */
enum { MAX_HALVINGS = 4, USUAL_HALVINGS = 3, MIN_HALVED_SIZE = 16384, MAX_HALVED_BLOCKS = 128 };

static uint8_t halvings_for(size_t size) {
    uint8_t halvings = size > MIN_HALVED_SIZE ? USUAL_HALVINGS : 0;
    while (halvings && size << halvings > (size_t)MAX_HALVED_BLOCKS * RECORD_BLOCK_SIZE)
        halvings--;
    return halvings;
}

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

size_t record_head_size(const struct record *parts) {
    size_t named = RECORD_PREFIX_SIZE + parts->key.size + parts->source.size +
                   round_up(parts->trace.size, TRACE_ALIGNMENT) + parts->description.size;
    size_t summed = named + record_block_count(parts) * sizeof(uint64_t);
    return parts->is_coded ? summed + record_block_count(parts) * sizeof(uint32_t)
                           : round_up(summed, ARRAY_ALIGNMENT);
}

struct record record_as_plain(const struct record *record) {
    struct record plain = *record;
    plain.is_coded = false;
    plain.payload_size = plain.plain_size;
    plain.head_size = record_head_size(&plain);
    return plain;
}

size_t record_block_offset(const struct record *record, size_t block) {
    if (!record->is_coded || block == 0)
        return smaller(block * record_block_limit(record), record->payload_size);
    const uint8_t *ends = record->description.data + record->description.size;
    return load_le(ends + (block - 1) * sizeof(uint32_t), sizeof(uint32_t));
}

size_t record_block_size(const struct record *record, size_t block) {
    return (uint32_t)(record_block_offset(record, block + 1) - record_block_offset(record, block));
}

/* The block checksums end the head. */
static size_t block_checksum_at(const struct record *record, size_t block) {
    return record->head_size - (record_block_count(record) - block) * sizeof(uint64_t);
}

/* The format and the trace's size lie before what is summed, and so count through the seed. */
static uint64_t head_checksum(const struct record *record, uint64_t seed) {
    if (record_format(record) == FORMAT_TRACED)
        seed ^= load_le(record->start + AT_FORMAT, 4);
    else if (record->is_coded)
        seed = ~seed;
    return checksum_64(slice_of(record->start + AT_PAYLOAD_SIZE, record->head_size - AT_PAYLOAD_SIZE), seed);
}

static uint64_t block_checksum(const struct record *record, size_t block, const uint8_t *bytes) {
    return checksum_64(slice_of(bytes, record_block_size(record, block)), 0);
}

void record_write_head(uint8_t *start, const struct record *parts, struct slice ends) {
    memset(start, 0, record_head_size(parts));
    slice_copy(start, slice_of_text(RECORD_MAGIC));
    size_t trace_size = round_up(parts->trace.size, TRACE_ALIGNMENT);
    start[AT_FORMAT] = (uint8_t)record_format(parts);
    store_le(start + AT_TRACE_SIZE, trace_size / TRACE_ALIGNMENT, 3);
    store_le(start + AT_PAYLOAD_SIZE, parts->payload_size, 4);
    store_le(start + AT_PLAIN_SIZE, parts->is_coded ? parts->plain_size : 0, 4);
    store_le(start + AT_DESCRIPTION_SIZE, parts->description.size, 4);
    store_le(start + AT_KEY_SIZE, parts->key.size, 2);
    start[AT_SOURCE_SIZE] = (uint8_t)parts->source.size;
    start[AT_FLAGS] = (uint8_t)((trace_size && parts->is_coded) + 2 * parts->halvings);
    uint8_t *named = slice_copy(slice_copy(start + RECORD_PREFIX_SIZE, parts->key), parts->source);
    slice_copy(named, parts->trace);
    slice_copy(slice_copy(named + trace_size, parts->description), ends);
}

uint8_t *record_begin(struct buffer *out, const struct record *parts) {
    struct record plain = *parts;
    plain.plain_size = parts->payload_size;
    plain.halvings = halvings_for(plain.plain_size);
    size_t head = record_head_size(&plain);
    uint8_t *start = buffer_extend(out, head + parts->payload_size);
    if (!start)
        return NULL;
    record_write_head(start, &plain, NO_SLICE);
    return start + head;
}

status_t record_append_retraced(struct buffer *out, const struct record *record, struct slice trace) {
    struct record parts = *record;
    parts.trace = trace;
    size_t head = record_head_size(&parts);
    uint8_t *start = buffer_extend(out, head + record->payload_size);
    if (!start)
        return fail_memory();
    size_t ends_size = record->is_coded ? record_block_count(record) * sizeof(uint32_t) : 0;
    record_write_head(start, &parts,
                      slice_of(record->description.data + record->description.size, ends_size));
    slice_copy(start + head, slice_of(record->start + record->head_size, record->payload_size));
    return ST_OK;
}

static bool blocks_fill_payload(const struct record *record) {
    if (!record->is_coded)
        return true;
    size_t count = record_block_count(record);
    for (size_t block = 0; block < count; block++)
        if (record_block_size(record, block) > record_plain_block_size(record, block))
            return false;
    return record_block_offset(record, count) == record->payload_size;
}

void record_seal(uint8_t *start, uint64_t seed) {
    struct record record;
    if (!record_locate(slice_of(start, RECORD_PREFIX_SIZE), &record) || !blocks_fill_payload(&record))
        return;
    for (size_t block = 0; block < record_block_count(&record); block++) {
        const uint8_t *bytes = start + record.head_size + record_block_offset(&record, block);
        store_le(start + block_checksum_at(&record, block), block_checksum(&record, block, bytes), 8);
    }
    store_le(start + AT_CHECKSUM, head_checksum(&record, seed), 8);
}

bool record_locate(struct slice bytes, struct record *record) {
    const uint8_t *start = bytes.data;
    if (bytes.size < RECORD_PREFIX_SIZE || memcmp(start, RECORD_MAGIC, AT_FORMAT) != 0)
        return false;
    unsigned format = start[AT_FORMAT];
    record->trace.size = load_le(start + AT_TRACE_SIZE, 3) * TRACE_ALIGNMENT;
    record->is_coded = format == FORMAT_CODED || start[AT_FLAGS] & 1;
    record->halvings = start[AT_FLAGS] / 2;
    if (format != record_format(record) || (format != FORMAT_TRACED && start[AT_FLAGS]) ||
        record->halvings > (record->is_coded ? 0 : MAX_HALVINGS))
        return false;
    record->start = start;
    record->checksum = load_le(start + AT_CHECKSUM, 8);
    record->payload_size = load_le(start + AT_PAYLOAD_SIZE, 8);
    record->plain_size = record->payload_size;
    if (record->is_coded) {
        record->payload_size = load_le(start + AT_PAYLOAD_SIZE, 4);
        record->plain_size = load_le(start + AT_PLAIN_SIZE, 4);
    }
    record->key = slice_of(start + RECORD_PREFIX_SIZE, load_le(start + AT_KEY_SIZE, 2));
    record->source = slice_of(record->key.data + record->key.size, start[AT_SOURCE_SIZE]);
    record->trace.data = record->source.data + record->source.size;
    record->description =
        slice_of(record->trace.data + record->trace.size, load_le(start + AT_DESCRIPTION_SIZE, 4));
    if (record->plain_size > CEILING_VALUE_SIZE || record->payload_size > record->plain_size ||
        record->key.size > MAX_KEY_SIZE)
        return false;
    record->head_size = record_head_size(record);
    return record->source.size == 0 || record->source.size == DIGEST_SIZE;
}

bool record_open_head(struct slice bytes, uint64_t seed, struct record *record) {
    return record_locate(bytes, record) && record->head_size <= bytes.size &&
           head_checksum(record, seed) == record->checksum && blocks_fill_payload(record);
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
                                 record->start + record->head_size + record_block_offset(record, block)))
            return false;
    return true;
}

uint64_t record_value_digest(const struct record *record) {
    struct trace_entry kept;
    if (record->is_coded && trace_find(record->trace, TRACE_VALUE, &kept))
        return kept.digest;
    size_t checksums_at = block_checksum_at(record, 0);
    return checksum_64(slice_of(record->start + checksums_at, record->head_size - checksums_at),
                       checksum_64(record->description, record->is_coded));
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
