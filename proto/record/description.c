#include "description.h"

#include <msgpack.h>

#include "msgpack_items.h"
#include "text.h"

enum { EXTENSION_ARRAY = 1, EXTENSION_TUPLE = 2, EXTENSION_BIG_INT = 3, EXTENSION_COMPLEX = 4 };

bool description_place_array(struct node *node, uint64_t *payload_size) {
    uint64_t size = dtype_size(node->dtype);
    if (size == 0 || node->flavor > FLAVOR_SCALAR || (node->flavor == FLAVOR_SCALAR && node->ndim))
        return false;
    /* Dimensions of 0 are left out of the product, so that an empty array's other strides fit too. */
    bool empty = false;
    for (size_t i = 0; i < node->ndim; i++) {
        empty |= node->shape[i] == 0;
        if (__builtin_mul_overflow(size, larger(node->shape[i], 1), &size) || size > 1ULL << 56)
            return false;
    }
    node->size = empty ? 0 : size;
    node->offset = round_up(*payload_size, ARRAY_ALIGNMENT);
    *payload_size = node->offset + node->size;
    return *payload_size <= 1ULL << 57;
}

static void pack_extension(msgpack_packer *packer, int8_t type, const void *body, size_t size) {
    msgpack_pack_ext(packer, size, type);
    msgpack_pack_ext_body(packer, body, size);
}

void description_append(struct buffer *out, const struct node *node) {
    msgpack_packer packer;
    msgpack_packer_init(&packer, out, msgpack_item_write);
    switch (node->kind) {
    case NODE_NULL:
        msgpack_pack_nil(&packer);
        break;
    case NODE_BOOL:
        (node->integer ? msgpack_pack_true : msgpack_pack_false)(&packer);
        break;
    case NODE_INT:
        msgpack_pack_int64(&packer, node->integer);
        break;
    case NODE_BIG_INT:
        pack_extension(&packer, EXTENSION_BIG_INT, node->bytes.data, node->bytes.size);
        break;
    case NODE_FLOAT:
        msgpack_pack_double(&packer, node->real);
        break;
    case NODE_COMPLEX:
        pack_extension(&packer, EXTENSION_COMPLEX, (double[]){node->real, node->imaginary},
                       2 * sizeof(double));
        break;
    case NODE_STRING:
        msgpack_pack_str_with_body(&packer, node->bytes.data, node->bytes.size);
        break;
    case NODE_BYTES:
        msgpack_pack_bin_with_body(&packer, node->bytes.data, node->bytes.size);
        break;
    case NODE_ARRAY: {
        uint8_t body[2 + sizeof node->shape] = {node->dtype, node->flavor};
        memcpy(body + 2, node->shape, node->ndim * sizeof(uint64_t));
        pack_extension(&packer, EXTENSION_ARRAY, body, 2 + node->ndim * sizeof(uint64_t));
        break;
    }
    case NODE_LIST:
        msgpack_pack_array(&packer, node->count);
        break;
    case NODE_TUPLE:
        msgpack_pack_array(&packer, node->count + 1);
        pack_extension(&packer, EXTENSION_TUPLE, "", 1);
        break;
    case NODE_DICT:
        msgpack_pack_map(&packer, node->count);
        break;
    }
}

static bool read_extension(struct description_reader *reader, const struct msgpack_item *item,
                           struct node *node) {
    struct slice body = item->bytes;
    switch (item->extension) {
    case EXTENSION_ARRAY:
        if (body.size % sizeof(uint64_t) != 2 || body.size > 2 + sizeof node->shape)
            return false;
        node->kind = NODE_ARRAY;
        node->dtype = body.data[0];
        node->flavor = body.data[1];
        node->ndim = (uint8_t)(body.size / sizeof(uint64_t));
        for (size_t i = 0; i < node->ndim; i++)
            node->shape[i] = load_le(body.data + 2 + i * sizeof(uint64_t), sizeof(uint64_t));
        return description_place_array(node, &reader->payload_size);
    case EXTENSION_BIG_INT:
        node->kind = NODE_BIG_INT;
        return body.size > 0;
    case EXTENSION_COMPLEX:
        if (body.size != 2 * sizeof(double))
            return false;
        node->kind = NODE_COMPLEX;
        memcpy(&node->real, body.data, sizeof(double));
        memcpy(&node->imaginary, body.data + sizeof(double), sizeof(double));
        return true;
    default:
        return false;
    }
}

static bool take_tuple_mark(struct description_reader *reader) {
    static const uint8_t mark[] = {0xd4, EXTENSION_TUPLE, 0};
    if (!slice_starts_with(reader->rest, slice_of(mark, sizeof mark)))
        return false;
    reader->rest = slice_after(reader->rest, sizeof mark);
    return true;
}

bool description_next(struct description_reader *reader, struct node *node) {
    static const enum node_kind kinds[] = {
        [ITEM_NIL] = NODE_NULL,     [ITEM_BOOL] = NODE_BOOL,   [ITEM_UNSIGNED] = NODE_INT,
        [ITEM_NEGATIVE] = NODE_INT, [ITEM_FLOAT] = NODE_FLOAT, [ITEM_STRING] = NODE_STRING,
        [ITEM_BINARY] = NODE_BYTES, [ITEM_ARRAY] = NODE_LIST,  [ITEM_MAP] = NODE_DICT,
    };
    struct msgpack_item item;
    if (!msgpack_item_next(&reader->rest, &item))
        return false;
    node->kind = kinds[item.type];
    node->integer = (int64_t)item.number;
    node->count = item.number;
    node->real = item.real;
    node->bytes = item.bytes;
    if (item.type == ITEM_EXTENSION)
        return read_extension(reader, &item, node);
    if (item.type == ITEM_ARRAY && node->count && take_tuple_mark(reader)) {
        node->kind = NODE_TUPLE;
        node->count--;
    }
    return item.type != ITEM_UNSIGNED || node->integer >= 0;
}

static bool subtree_valid(struct description_reader *reader, unsigned depth, bool is_key,
                          struct description_extent *extent) {
    struct node node = {0};
    if (!description_next(reader, &node) || (depth == 0 && node.kind == NODE_NULL))
        return false;
    if (is_key && node.kind != NODE_STRING && node.kind != NODE_INT && node.kind != NODE_BIG_INT)
        return false;
    if ((node.kind == NODE_STRING && !utf8_valid(node.bytes)) ||
        (kind_has_children(node.kind) && depth == MAX_DEPTH))
        return false;
    extent->nodes++;
    if (node.kind == NODE_ARRAY)
        extent->dimensions += node.ndim;
    for (size_t i = 0; i < node_children(&node); i++)
        if (!subtree_valid(reader, depth + 1, node.kind == NODE_DICT && i % 2 == 0, extent))
            return false;
    return true;
}

bool description_valid(struct slice description, uint64_t payload_size, struct description_extent *extent) {
    struct description_reader reader = {description, 0};
    *extent = (struct description_extent){0};
    return subtree_valid(&reader, 0, false, extent) && reader.rest.size == 0 &&
           reader.payload_size == payload_size;
}
