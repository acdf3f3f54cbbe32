/* Walks msgpack without allocating. msgpack-c's unpacker reserves memory for whatever count a header
 * claims, so bytes from a socket or a disk pass through here first. */
#pragma once

#include "bytes.h"

enum packed_type {
    PACKED_NIL,
    PACKED_BOOL,
    PACKED_UNSIGNED,
    PACKED_NEGATIVE,
    PACKED_FLOAT,
    PACKED_STRING,
    PACKED_BINARY,
    PACKED_EXTENSION,
    PACKED_ARRAY,
    PACKED_MAP,
};

struct packed_item {
    enum packed_type type;
    uint8_t extension; /* an extension's type */
    uint64_t number;   /* a boolean, an integer in two's complement, or a container's count */
    double real;
    struct slice bytes; /* of a string, binary or extension */
};

/* Takes one item off `rest`; a container's contents follow as further items. False if the item is
 * malformed, or claims more than `rest` could hold. */
bool packed_next(struct slice *rest, struct packed_item *item);

/* Whether `bytes` is exactly one object of at most `max_items` items, nested at most `max_depth` deep,
 * whose strings are UTF-8. */
bool packed_within(struct slice bytes, size_t max_items, unsigned max_depth);

/* msgpack-c's write callback, for a `struct buffer`. */
int packed_write(void *buffer, const char *data, size_t size);
