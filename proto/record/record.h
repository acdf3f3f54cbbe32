/* The record: one key's value, in the same bytes on disk and on the wire. See docs/internals/storage.md. */
#pragma once

#include "bounds.h"
#include "checksum.h"

#define RECORD_MAGIC "PHCR"

enum {
    RECORD_NO_SEED = 0, /* of a record that belongs to no dataset */
    RECORD_PREFIX_SIZE = 32,
    RECORD_BLOCK_SIZE = 65536, /* the largest, and that of formats 1 and 2 */
};

/* Of records, and of the directories and packs that may hold them. A record has the lowest that fits it. */
enum { FORMAT_PLAIN = 1, FORMAT_CODED = 2, FORMAT_TRACED = 3 };

enum { TRACE_ALIGNMENT = 8, MAX_TRACE_SIZE = 0xffffff * TRACE_ALIGNMENT };

/* Where the parts of a record lie. The head is everything before the payload. */
struct record {
    const uint8_t *start;
    uint64_t checksum;
    struct slice key;
    struct slice source; /* empty, or DIGEST_SIZE bytes */
    /* see trace.h; once it is written, zeros fill it up to a multiple of TRACE_ALIGNMENT */
    struct slice trace;
    struct slice description;
    size_t head_size;
    size_t payload_size; /* as it is stored */
    size_t plain_size;   /* of the payload once it is decoded */
    bool is_coded;       /* see coding.h */
    uint8_t halvings;    /* how often RECORD_BLOCK_SIZE is halved for its blocks; 0 if it is coded */
};

static inline size_t record_size(const struct record *record) {
    return record->head_size + record->payload_size;
}

static inline unsigned record_format(const struct record *record) {
    return record->trace.size || record->halvings ? FORMAT_TRACED
           : record->is_coded                     ? FORMAT_CODED
                                                  : FORMAT_PLAIN;
}

/* What counts against a daemon's limit on a value. */
static inline size_t record_value_size(const struct record *record) {
    return record->trace.size + record->description.size + record->plain_size;
}

static inline struct slice record_bytes(const struct record *record) {
    return slice_of(record->start, record_size(record));
}

/* The plain size of every block but the last. */
static inline size_t record_block_limit(const struct record *record) {
    return (size_t)RECORD_BLOCK_SIZE >> (unsigned)record->halvings;
}

/* Blocks are cut from the plain payload, and each is coded alone. */
static inline size_t record_block_count(const struct record *record) {
    return ((record->plain_size << (unsigned)record->halvings) + RECORD_BLOCK_SIZE - 1) / RECORD_BLOCK_SIZE;
}

static inline size_t record_plain_block_size(const struct record *record, size_t block) {
    return smaller(record_block_limit(record), record->plain_size - block * record_block_limit(record));
}

/* Where a block lies in the stored payload. These need the whole head. */
size_t record_block_offset(const struct record *record, size_t block);
size_t record_block_size(const struct record *record, size_t block);

/* The parts and sizes that it has once it is decoded. */
struct record record_as_plain(const struct record *record);

/* A read that names no source takes any record. */
static inline bool record_has_source(const struct record *record, struct slice source) {
    return source.size == 0 || slice_equal(record->source, source);
}

/* Bit i of a block set, counted from the low bit of byte 0, stands for block i. */
static inline bool block_set_has(struct slice set, size_t block) {
    return set.data && block / 8 < set.size && (set.data[block / 8] >> (block % 8) & 1);
}

/* Moves `*first` on to a block of the set, and finds where those that follow without a gap end. False if
 * there is none below `count`. */
static inline bool block_set_next_run(struct slice set, size_t count, size_t *first, size_t *end) {
    while (*first < count && !block_set_has(set, *first))
        ++*first;
    for (*end = *first; *end < count && block_set_has(set, *end);)
        ++*end;
    return *end > *first;
}

MUST_CHECK status_t record_check_key(struct slice key);

/* The size of a head with the key, source, trace, description and sizes of `parts`. */
size_t record_head_size(const struct record *parts);
/* Writes that head, without checksums. A coded one needs the `ends` of its blocks, a uint32 each. */
void record_write_head(uint8_t *start, const struct record *parts, struct slice ends);
/* Appends a plain record, with blocks that suit its size, and returns its payload for the caller to fill
 * before record_seal(). NULL without memory. */
uint8_t *record_begin(struct buffer *out, const struct record *parts);
/* Appends a whole record with another trace, as yet without checksums. */
MUST_CHECK status_t record_append_retraced(struct buffer *out, const struct record *record,
                                           struct slice trace);
/* Writes the checksums of the record at `start`. `seed` is its dataset's. */
void record_seal(uint8_t *start, uint64_t seed);

/* Reads the prefix alone and checks no checksum: the parts may lie beyond `bytes`. */
bool record_locate(struct slice bytes, struct record *record);
/* Locates the record, and checks that its head is within `bytes` and is intact. */
bool record_open_head(struct slice bytes, uint64_t seed, struct record *record);
bool record_block_intact(const struct record *record, size_t block, const uint8_t *bytes);
/* As record_open_head(), for the payload too. More bytes may follow the record. */
bool record_open(struct slice bytes, uint64_t seed, struct record *record);

/* Stands for the value alone, whatever its key, source and trace are. It needs only the head. */
uint64_t record_value_digest(const struct record *record);

/* A part of a record is its head followed by the blocks in a set. Its size is known from the whole head. */
size_t record_part_size(const struct record *record, struct slice blocks);
bool record_open_part(struct slice bytes, uint64_t seed, struct slice blocks, struct record *record);
