#include "encode.h"

#include "description.h"
#include "following.h"
#include "record.h"
#include "text.h"

struct encoder {
    struct buffer *description;
    uint64_t payload_size;
    size_t max_size;
};

static bool node_of_array(const pc_array *array, uint64_t *payload_size, struct node *node) {
    if (array->ndim > MAX_DIMENSIONS)
        return false;
    node->dtype = array->dtype;
    node->flavor = array->flavor;
    node->ndim = array->ndim;
    for (size_t i = 0; i < array->ndim; i++)
        node->shape[i] = array->shape[i];
    return description_place_array(node, payload_size);
}

static bool is_key_kind(pc_kind kind) {
    return kind == PC_STRING || kind == PC_INT || kind == PC_BIG_INT;
}

static status_t describe(struct encoder *encoder, const pc_value *value, unsigned depth);

static status_t describe_children(struct encoder *encoder, const pc_value *value, unsigned depth) {
    bool is_dict = value->kind == PC_DICT;
    size_t count = value->as.children.count;
    if (depth == MAX_DEPTH)
        return fail(ST_BAD_VALUE, "the value is nested more than %d levels deep", MAX_DEPTH);
    if (is_dict && count % 2)
        return fail(ST_BAD_VALUE, "a dict has a key without a value");
    description_append(encoder->description, &(struct node){.kind = (enum node_kind)value->kind,
                                                            .count = is_dict ? count / 2 : count});
    for (size_t i = 0; i < count; i++) {
        if (is_dict && i % 2 == 0 && !is_key_kind(value->as.children.items[i].kind))
            return fail(ST_BAD_VALUE, "a dict's keys must be strings or integers");
        TRY(describe(encoder, &value->as.children.items[i], depth + 1));
    }
    return ST_OK;
}

status_t record_check_size(size_t size, size_t max_size) {
    if (size > max_size)
        return fail(ST_BAD_VALUE,
                    "the value has %zu bytes or more, and the limit is %s; split it, or raise the daemon's "
                    "--max-value",
                    size, SIZE_TEXT(max_size));
    return ST_OK;
}

static status_t check_size(const struct encoder *encoder, size_t more) {
    return record_check_size(encoder->description->size + encoder->payload_size + more, encoder->max_size);
}

static status_t describe(struct encoder *encoder, const pc_value *value, unsigned depth) {
    struct node node = {.kind = (enum node_kind)value->kind};
    switch (value->kind) {
    case PC_NULL:
        if (depth == 0)
            return fail(ST_BAD_VALUE,
                        "a bare null (None) cannot be told from a miss; store it inside a list or dict");
        break;
    case PC_BOOL:
    case PC_INT:
        node.integer = value->as.integer;
        break;
    case PC_FLOAT:
    case PC_COMPLEX:
        node.real = value->as.real[0];
        node.imaginary = value->kind == PC_COMPLEX ? value->as.real[1] : 0;
        break;
    case PC_BIG_INT:
    case PC_STRING:
    case PC_BYTES:
        node.bytes = slice_of_bytes(value->as.bytes);
        TRY(check_size(encoder, node.bytes.size));
        if (value->kind == PC_STRING && !utf8_valid(node.bytes))
            return fail(ST_BAD_VALUE, "the string %s is not UTF-8", QUOTE(node.bytes));
        break;
    case PC_ARRAY:
        if (!node_of_array(&value->as.array, &encoder->payload_size, &node))
            return fail(ST_BAD_VALUE, "an array needs a known dtype and flavor, and at most %d dimensions",
                        MAX_DIMENSIONS);
        break;
    case PC_LIST:
    case PC_TUPLE:
    case PC_DICT:
        return describe_children(encoder, value, depth);
    default:
        return fail(ST_BAD_VALUE, "unknown kind of value, %d", (int)value->kind);
    }
    description_append(encoder->description, &node);
    return check_size(encoder, 0);
}

static void copy_arrays(const pc_value *value, uint8_t *payload, uint64_t *payload_size) {
    if (value->kind == PC_ARRAY) {
        struct node node = {0};
        uint64_t end_of_last = *payload_size;
        node_of_array(&value->as.array, payload_size, &node);
        memset(payload + end_of_last, 0, node.offset - end_of_last);
        slice_copy(payload + node.offset, slice_of(value->as.array.data, node.size));
    }
    for (size_t i = 0; kind_has_children(value->kind) && i < value->as.children.count; i++)
        copy_arrays(&value->as.children.items[i], payload, payload_size);
}

status_t record_encode(struct buffer *out, pc_query query, struct slice trace, const pc_value *value,
                       size_t max_size) {
    TRY(record_check_key(slice_of_bytes(query.key)));
    if (trace.size > MAX_TRACE_SIZE)
        return fail(ST_BAD_VALUE, "the list of what it was computed from is longer than %s",
                    SIZE_TEXT(MAX_TRACE_SIZE));
    SCOPED_BUFFER description = {0};
    struct encoder encoder = {&description, .max_size = max_size};
    TRY(describe(&encoder, value, 0));
    TRY(buffer_status(&description));
    TRY(check_size(&encoder, round_up(trace.size, TRACE_ALIGNMENT)));
    uint8_t *payload = record_begin(out, &(struct record){.key = slice_of_bytes(query.key),
                                                          .source = slice_of_source(query.source),
                                                          .trace = trace,
                                                          .description = buffer_slice(&description),
                                                          .payload_size = encoder.payload_size});
    if (payload)
        copy_arrays(value, payload, &(uint64_t){0});
    status_t status = buffer_status(out);
    out->failed = false;
    return status;
}

/* ---- A value on its own, which is a record that belongs to no dataset ---- */

status_t entry_pack_traced(pc_query query, struct slice trace, const pc_value *value, void **bytes,
                           size_t *size) {
    *bytes = NULL;
    *size = 0;
    SCOPED_BUFFER record = {0};
    TRY(record_encode(&record, query, trace, value, CEILING_VALUE_SIZE));
    record_seal(record.data, RECORD_NO_SEED);
    *bytes = record.data;
    *size = record.size;
    record.data = NULL;
    return ST_OK;
}

pc_status pc_entry_pack(pc_query query, const pc_value *value, void **bytes, size_t *size) {
    return entry_pack_traced(query, NO_SLICE, value, bytes, size);
}

pc_status pc_value_pack(const pc_value *value, void **bytes, size_t *size) {
    return pc_entry_pack((pc_query){.key = pc_text("-")}, value, bytes, size);
}
