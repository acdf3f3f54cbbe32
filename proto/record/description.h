/* A value's description: its tree in msgpack, with each array's bytes left to the record's payload. */
#pragma once

#include "bounds.h"
#include "bytes.h"
#include "element.h"

/* What an array was in Python, so that it comes back as the same. */
enum { FLAVOR_ARRAY, FLAVOR_TENSOR, FLAVOR_SCALAR };

/* Each array starts at a multiple of this in the payload, as does the payload in its record. */
enum { ARRAY_ALIGNMENT = 16 };

enum node_kind {
    NODE_NULL,
    NODE_BOOL,
    NODE_INT,
    NODE_BIG_INT, /* outside int64: `bytes` in little-endian two's complement */
    NODE_FLOAT,
    NODE_COMPLEX,
    NODE_STRING,
    NODE_BYTES,
    NODE_ARRAY,
    NODE_LIST,
    NODE_TUPLE,
    NODE_DICT,
};

/* A tree is its nodes in depth-first order. A dict's children are key, value, key, value. */
struct node {
    enum node_kind kind;
    int64_t integer; /* also a boolean */
    double real, imaginary;
    struct slice bytes;
    size_t count; /* items of a list or tuple, pairs of a dict */
    uint8_t dtype, flavor, ndim;
    uint64_t shape[MAX_DIMENSIONS];
    uint64_t offset, size; /* where an array's bytes lie in the payload */
};

/* Also for a pc_kind. */
static inline bool kind_has_children(unsigned kind) {
    return kind == NODE_LIST || kind == NODE_TUPLE || kind == NODE_DICT;
}

static inline size_t node_children(const struct node *node) {
    if (!kind_has_children(node->kind))
        return 0;
    return node->kind == NODE_DICT ? 2 * node->count : node->count;
}

/* Sets an array node's offset and size, and moves `payload_size` past it. False if its dtype, flavor or
 * shape is impossible. */
bool description_place_array(struct node *node, uint64_t *payload_size);

void description_append(struct buffer *out, const struct node *node);

struct description_reader {
    struct slice rest;
    uint64_t payload_size; /* of the arrays read so far */
};

bool description_next(struct description_reader *reader, struct node *node);

/* What it takes to hold a description's tree in memory. */
struct description_extent {
    size_t nodes;
    size_t dimensions;
};

/* Whether this is one whole value within the limits, whose arrays take exactly `payload_size`. */
bool description_valid(struct slice description, uint64_t payload_size, struct description_extent *extent);
