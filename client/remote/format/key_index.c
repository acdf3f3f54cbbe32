#include "key_index.h"

#include <endian.h>
#include <stdlib.h>

#include "trace.h"

#define SEGMENT_MAGIC "PHCS"

struct segment_header {
    char magic[4];
    uint32_t bits, shard_count, gap_count;
};

_Static_assert(sizeof(struct locator) == 48 && sizeof(struct shard_object) == 32 && sizeof(struct gap) == 16,
               "these are stored as they lie in memory");

struct key_digest key_digest_of(struct slice key) {
    uint8_t whole[DIGEST_SIZE];
    checksum_128(key, 0, whole);
    struct key_digest digest;
    memcpy(digest.bytes, whole, sizeof digest.bytes);
    return digest;
}

size_t key_digest_piece(struct key_digest key, unsigned bits) {
    return (uint64_t)be32toh((uint32_t)load_le(key.bytes, 4)) << bits >> 32;
}

int key_digest_compare(const void *first, const void *second) {
    return memcmp(first, second, sizeof(struct key_digest));
}

int gap_compare(const void *first, const void *second) {
    const struct gap *a = first;
    const struct gap *b = second;
    return a->shard != b->shard ? (a->shard > b->shard ? 1 : -1)
                                : (a->offset > b->offset) - (a->offset < b->offset);
}

uint64_t locator_source(struct slice source) {
    return source.size ? load_le(source.data, 8) | 1 : 0;
}

static uint32_t digest_inputs(struct slice trace, struct slice note) {
    struct slice rest = trace;
    uint64_t sum = note.size ? checksum_64(note, 0) : 0;
    /* To compress a record does not change what it was computed from. */
    for (struct trace_entry entry; trace_next(&rest, &entry);)
        sum += entry.kind == TRACE_VALUE ? 0 : checksum_64(entry.name, entry.digest + entry.kind);
    return sum ? (uint32_t)sum | 1 : 0;
}

struct locator locator_of(const struct record *head, struct slice note) {
    return (struct locator){.key = key_digest_of(head->key),
                            .note = digest_inputs(head->trace, note),
                            .source = locator_source(head->source),
                            .checksum = head->checksum,
                            .size = (uint32_t)record_size(head)};
}

const struct locator *locators_find(struct locators sorted, struct key_digest key) {
    return sorted.count ? bsearch(&key, sorted.items, sorted.count, sizeof *sorted.items, key_digest_compare)
                        : NULL;
}

static size_t count_before(struct locators sorted, unsigned bits, size_t piece) {
    size_t low = 0;
    for (size_t high = sorted.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (key_digest_piece(sorted.items[middle].key, bits) < piece)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct locators locators_in_piece(struct locators sorted, unsigned bits, size_t piece) {
    size_t start = count_before(sorted, bits, piece);
    size_t end = count_before(sorted, bits, piece + 1);
    return end > start ? (struct locators){sorted.items + start, end - start} : (struct locators){0};
}

bool segment_parse(struct slice bytes, struct segment *segment) {
    const struct segment_header *header = (const struct segment_header *)bytes.data;
    if (bytes.size < sizeof *header || !slice_starts_with(bytes, slice_of_text(SEGMENT_MAGIC)) ||
        header->bits > MAX_PIECE_BITS ||
        bytes.size != sizeof *header + (sizeof(struct object) << header->bits) +
                          header->shard_count * sizeof(struct shard_object) +
                          header->gap_count * sizeof(struct gap))
        return false;
    *segment = (struct segment){.bits = header->bits,
                                .pieces = (const struct object *)(header + 1),
                                .shard_count = header->shard_count,
                                .gap_count = header->gap_count};
    segment->shards = (const struct shard_object *)(segment->pieces + ((size_t)1 << segment->bits));
    segment->gaps = (const struct gap *)(segment->shards + segment->shard_count);
    for (size_t i = 0; i < segment->shard_count; i++)
        if (segment->shards[i].footer_at >= segment->shards[i].object.size ||
            segment->shards[i].object.size > UINT32_MAX)
            return false;
    return true;
}

void segment_format(const struct segment *segment, struct buffer *out) {
    struct segment_header header = {.bits = segment->bits,
                                    .shard_count = (uint32_t)segment->shard_count,
                                    .gap_count = (uint32_t)segment->gap_count};
    slice_copy((uint8_t *)header.magic, slice_of_text(SEGMENT_MAGIC));
    buffer_append(out, &header, sizeof header);
    buffer_append(out, segment->pieces, sizeof(struct object) << segment->bits);
    buffer_append(out, segment->shards, segment->shard_count * sizeof *segment->shards);
    buffer_append(out, segment->gaps, segment->gap_count * sizeof *segment->gaps);
}
