/* Walks msgpack without allocating. msgpack-c's unpacker reserves memory for whatever count a header
 * claims, so it is not used on bytes from a socket or a disk. */
#pragma once

#include "bytes.h"

enum msgpack_item_type {
    ITEM_NIL,
    ITEM_BOOL,
    ITEM_UNSIGNED,
    ITEM_NEGATIVE,
    ITEM_FLOAT,
    ITEM_STRING,
    ITEM_BINARY,
    ITEM_EXTENSION,
    ITEM_ARRAY,
    ITEM_MAP,
};

struct msgpack_item {
    enum msgpack_item_type type;
    uint8_t extension; /* an extension's type */
    uint64_t number;   /* a boolean, an integer in two's complement, or a container's count */
    double real;
    struct slice bytes; /* of a string, binary or extension */
};

/* Takes one item off `rest`; a container's contents follow as further items. False if the item is
 * malformed, or claims more than `rest` could hold. */
bool msgpack_item_next(struct slice *rest, struct msgpack_item *item);

/* Whether `bytes` is exactly one object of at most `max_items` items, nested at most `max_depth` deep,
 * whose strings are UTF-8. */
bool msgpack_items_within(struct slice bytes, size_t max_items, unsigned max_depth);

/* Takes one object off `rest`, with its contents. For bytes whose depth has been checked. */
bool msgpack_item_skip(struct slice *rest);

/* msgpack-c's write callback, for a `struct buffer`. */
int msgpack_item_write(void *buffer, const char *data, size_t size);
