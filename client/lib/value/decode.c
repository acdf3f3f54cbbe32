#include "decode.h"

#include <stdlib.h>

#include "coding.h"
#include "description.h"
#include "following.h"

struct decoder {
    struct description_reader reader;
    const uint8_t *payload;
    pc_value *free_nodes;
    uint64_t *free_dimensions;
};

pc_record *record_new(size_t size) {
    pc_record *record = malloc(sizeof *record + size);
    if (record) {
        record->tree = NULL;
        record->is_checked = false;
    }
    return record;
}

void pc_record_free(pc_record *record) {
    if (record)
        free(record->tree);
    free(record);
}

const pc_value *pc_record_value(const pc_record *record) {
    return &record->value;
}

uint64_t value_digest_of(const pc_record *record) {
    return record_value_digest(&record->layout);
}

struct slice trace_of(const pc_record *record) {
    return record->layout.trace;
}

static void decode_array(struct decoder *decoder, const struct node *node, pc_value *value) {
    value->kind = PC_ARRAY;
    value->as.array = (pc_array){.dtype = node->dtype,
                                 .flavor = node->flavor,
                                 .ndim = node->ndim,
                                 .shape = decoder->free_dimensions,
                                 .data = decoder->payload ? decoder->payload + node->offset : NULL};
    for (size_t i = 0; i < node->ndim; i++)
        *decoder->free_dimensions++ = node->shape[i];
}

/* The description has been validated, and there is room for all of it. */
static void decode_tree(struct decoder *decoder, pc_value *value) {
    struct node node = {0};
    description_next(&decoder->reader, &node);
    value->kind = (pc_kind)node.kind;
    if (node.kind == NODE_ARRAY) {
        decode_array(decoder, &node, value);
    } else if (kind_has_children(node.kind)) {
        pc_value *items = decoder->free_nodes;
        value->as.children.items = items;
        value->as.children.count = node_children(&node);
        decoder->free_nodes += value->as.children.count;
        for (size_t i = 0; i < value->as.children.count; i++)
            decode_tree(decoder, &items[i]);
    } else if (node.kind == NODE_FLOAT || node.kind == NODE_COMPLEX) {
        value->as.real[0] = node.real;
        value->as.real[1] = node.imaginary;
    } else if (node.kind == NODE_NULL || node.kind == NODE_BOOL || node.kind == NODE_INT) {
        value->as.integer = node.integer;
    } else {
        value->as.bytes = bytes_of_slice(node.bytes);
    }
}

static status_t build_value(pc_record *record, bool has_payload) {
    const struct record *layout = &record->layout;
    struct decoder decoder = {
        .reader = {layout->description, 0},
        .payload = has_payload ? layout->start + layout->head_size : NULL,
        .free_dimensions = record->shape,
    };
    struct description_reader peek = decoder.reader;
    struct node node;
    if (description_next(&peek, &node) && node.kind == NODE_ARRAY && peek.rest.size == 0 &&
        peek.payload_size == layout->plain_size) {
        decode_array(&decoder, &node, &record->value);
        return ST_OK;
    }
    struct description_extent extent;
    if (!description_valid(layout->description, layout->plain_size, &extent))
        return fail(ST_UNSUPPORTED, "this version cannot read the record's value; upgrade phonocache");
    record->tree = malloc(extent.nodes * sizeof(pc_value) + extent.dimensions * sizeof(uint64_t));
    if (!record->tree)
        return fail_memory();
    decoder.free_nodes = record->tree;
    decoder.free_dimensions = (uint64_t *)(decoder.free_nodes + extent.nodes);
    decode_tree(&decoder, &record->value);
    return ST_OK;
}

static status_t make_plain(pc_record **record, const struct slice *blocks) {
    const struct record *coded = &(*record)->layout;
    struct record plain = record_as_plain(coded);
    pc_record *made = record_new(blocks ? record_part_size(&plain, *blocks) : record_size(&plain));
    if (!made)
        return fail_memory();
    record_write_head(made->bytes, &plain, NO_SLICE);
    record_locate(slice_of(made->bytes, plain.head_size), &made->layout);
    made->layout.checksum = coded->checksum;
    status_t status =
        coding_read(coded, blocks, coded->start + coded->head_size, made->bytes + plain.head_size);
    pc_record_free(*record);
    *record = made;
    return status;
}

status_t record_decode(pc_record **record, const struct slice *blocks) {
    if ((*record)->layout.is_coded && (!blocks || blocks->size))
        TRY(make_plain(record, blocks));
    return build_value(*record, !blocks);
}

/* Adds the room of the arrays that come before `wanted`. */
static bool find_array(const pc_value *value, const pc_value *wanted, size_t *offset) {
    if (value->kind == PC_ARRAY) {
        *offset = round_up(*offset, ARRAY_ALIGNMENT);
        *offset +=
            value == wanted ? 0 : pc_array_count(&value->as.array) * pc_dtype_size(value->as.array.dtype);
    }
    for (size_t i = 0; kind_has_children(value->kind) && i < value->as.children.count; i++)
        if (find_array(&value->as.children.items[i], wanted, offset))
            return true;
    return value == wanted;
}

size_t record_array_offset(const pc_record *record, const pc_value *array) {
    size_t offset = 0;
    find_array(&record->value, array, &offset);
    return offset;
}

status_t record_copy(struct slice bytes, pc_record **record) {
    SCOPED_RECORD *copy = record_new(bytes.size);
    if (!copy)
        return fail_memory();
    slice_copy(copy->bytes, bytes);
    record_locate(slice_of(copy->bytes, bytes.size), &copy->layout);
    TRY(record_decode(&copy, NULL));
    *record = record_take(&copy);
    return ST_OK;
}

void record_keep_blocks(pc_record *record, struct slice blocks) {
    const struct record *layout = &record->layout;
    uint8_t *payload = record->bytes + layout->head_size;
    size_t kept = 0;
    for (size_t block = 0; block < record_block_count(layout); block++) {
        size_t size = block_set_has(blocks, block) ? record_block_size(layout, block) : 0;
        memmove(payload + kept, payload + record_block_offset(layout, block), size);
        kept += size;
    }
}

/* ---- A value on its own, which is a record that belongs to no dataset ---- */

pc_status pc_value_unpack(pc_bytes bytes, pc_record **record) {
    *record = NULL;
    struct record layout;
    if (!record_open(slice_of_bytes(bytes), RECORD_NO_SEED, &layout))
        return fail(ST_CORRUPT, "the bytes are no packed value, or fail their checksum");
    return record_copy(record_bytes(&layout), record);
}

status_t value_borrow(struct slice bytes, pc_record **record, struct slice *rest) {
    struct record layout;
    *record = NULL;
    if (!record_locate(bytes, &layout) || record_size(&layout) > bytes.size ||
        !record_open(slice_of(bytes.data, record_size(&layout)), RECORD_NO_SEED, &layout))
        return fail(ST_CORRUPT, "the bytes are no packed value, or fail their checksum");
    if (!(*record = record_new(0)))
        return fail_memory();
    (*record)->layout = layout;
    *rest = slice_after(bytes, record_size(&layout));
    return record_decode(record, NULL);
}
