/* The hint table as both sides see it: the daemon writes it, clients map it read-only.
 *
 * A reader takes no lock and may see a slot half-changed. That is harmless: it accepts only a record
 * whose key is its own and whose checksum it saw in the slot, and the daemon zeroes that checksum
 * before it acknowledges a change to the key.
 *
 * Behind its slots a table may hold copies of small records, which are read without a system call. Unlike the
 * data file, a sealed table cannot shrink under a reader's map. */
#pragma once

#include <stdatomic.h>

#include "bytes.h"

enum { HINT_LAYOUT_VERSION = 1, HINT_MAX_PROBES = 64 };

/* The bits of the owner word that hold a thread id. The kernel clears them when that thread dies. */
#define HINT_OWNER_MASK 0x3fffffffU

/* Set in an offset that counts from the start of the table, to a copy. */
#define HINT_IN_TABLE (1ULL << 63)

struct hint_slot {
    _Atomic uint32_t tag; /* 0 if the slot was never used, which ends a search */
    _Atomic uint32_t size;
    _Atomic uint64_t offset;
    _Atomic uint64_t checksum; /* 0 once retracted */
};

struct hint_table {
    uint64_t version;
    uint64_t slot_count;
    uint64_t copies_size; /* the room behind the slots */
    uint8_t reserved[40];
    union {
        _Atomic uint32_t owner; /* the first word of a robust mutex that the daemon holds */
        uint8_t mutex[64];
    };
    struct hint_slot slots[];
};

_Static_assert(sizeof(struct hint_table) == 128 && sizeof(struct hint_slot) == 24, "the layout is published");

/* Where a record lay in its generation's data file. */
struct hint {
    uint64_t offset;
    uint64_t checksum;
    uint32_t size;
};

static inline uint32_t hint_tag(uint64_t key_hash) {
    return (uint32_t)key_hash | 1;
}

/* A search starts here and never wraps: the table has HINT_MAX_PROBES slots beyond `slot_count`. */
static inline size_t hint_home(const struct hint_table *table, uint64_t key_hash) {
    return (key_hash >> 32) * table->slot_count >> 32;
}

static inline size_t hint_table_size(uint64_t slot_count, uint64_t copies_size) {
    return sizeof(struct hint_table) + (slot_count + HINT_MAX_PROBES) * sizeof(struct hint_slot) +
           copies_size;
}

/* False for good once the daemon has retired the table, or has died. */
static inline bool hint_table_live(const struct hint_table *table) {
    return (atomic_load(&table->owner) & HINT_OWNER_MASK) != 0;
}

static inline bool hint_find(const struct hint_table *table, uint64_t key_hash, struct hint *hint) {
    const struct hint_slot *slot = &table->slots[hint_home(table, key_hash)];
    for (size_t probe = 0; probe < HINT_MAX_PROBES; probe++, slot++) {
        uint32_t tag = atomic_load(&slot->tag);
        if (tag == 0)
            break;
        if (tag != hint_tag(key_hash))
            continue;
        hint->checksum = atomic_load(&slot->checksum);
        hint->offset = atomic_load(&slot->offset);
        hint->size = atomic_load(&slot->size);
        return hint->checksum != 0;
    }
    return false;
}

/* The copy that a hint points to; empty if it points into the data file. Nothing has checked these bytes. */
static inline struct slice hint_copy(const struct hint_table *table, const struct hint *hint) {
    uint64_t offset = hint->offset ^ HINT_IN_TABLE;
    bool within = offset < HINT_IN_TABLE &&
                  offset + hint->size <= hint_table_size(table->slot_count, table->copies_size);
    return within ? slice_of((const uint8_t *)table + offset, hint->size) : NO_SLICE;
}
