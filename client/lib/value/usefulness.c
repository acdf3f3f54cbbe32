#include "usefulness.h"

#include <inttypes.h>
#include <math.h>

#include "element.h"
#include "public.h"
#include "text.h"

static status_t refuse_empty(const pc_dataset_options *options, const char *what) {
    if (options->allow_empty)
        return ST_OK;
    return fail(
        ST_BAD_VALUE,
        " is an empty %s; fix its input, or pass allow_empty=True (--allow-empty) if that is intended", what);
}

static status_t refuse_nonfinite(double real) {
    return fail(
        ST_BAD_VALUE,
        " holds %s; fix its input, or pass allow_nonfinite=True (--allow-nonfinite) if that is intended",
        isnan(real) ? "NaN" : "infinity");
}

static status_t check_id(const pc_dataset_options *options, uint64_t id, bool is_signed) {
    if (!options->vocab_size || id < options->vocab_size)
        return ST_OK;
    bool negative = is_signed && (int64_t)id < 0;
    return fail(ST_BAD_VALUE,
                " holds the ID %s%" PRIu64 ", outside vocab_size=%" PRIu64
                "; fix the tokenizer, or change vocab_size",
                negative ? "-" : "", negative ? -id : id, options->vocab_size);
}

/* Eight bytes at a time: adding one to an exponent of all ones carries into the sign bit. */
static bool may_hold_nonfinite(unsigned dtype, const uint8_t *data, size_t size) {
    static const struct {
        uint64_t exponents, ones;
    } lanes[] = {
        [DTYPE_FLOAT16] = {0x7c007c007c007c00, 0x0400040004000400},
        [DTYPE_BFLOAT16] = {0x7f807f807f807f80, 0x0080008000800080},
        [DTYPE_FLOAT32] = {0x7f8000007f800000, 0x0080000000800000},
        [DTYPE_FLOAT64] = {0x7ff0000000000000, 0x0010000000000000},
    };
    uint64_t exponents = lanes[dtype].exponents;
    uint64_t ones = lanes[dtype].ones;
    size_t whole = size / 8 * 8;
    uint64_t sums = whole < size ? (load_le(data + whole, size - whole) & exponents) + ones : 0;
    for (size_t at = 0; at < whole; at += 8)
        sums |= (load_le(data + at, 8) & exponents) + ones;
    return (sums & (exponents + ones)) != 0;
}

static status_t check_array(const pc_array *array, const pc_dataset_options *options, bool in_list) {
    size_t count = pc_array_count(array);
    if (count == 0)
        return refuse_empty(options, "array");
    unsigned dtype = dtype_part(array->dtype);
    size_t size = count * dtype_size(array->dtype);
    if (dtype_is_integer(dtype) && options->vocab_size && (array->ndim || in_list))
        for (size_t i = 0; i < count; i++)
            TRY(check_id(options, element_integer(dtype, array->data, i), dtype_is_signed(dtype)));
    if (dtype_is_floating(dtype) && !options->allow_nonfinite && may_hold_nonfinite(dtype, array->data, size))
        for (size_t i = 0; i < size / dtype_size(dtype); i++)
            if (!isfinite(element_real(dtype, array->data, i)))
                return refuse_nonfinite(element_real(dtype, array->data, i));
    return ST_OK;
}

static status_t check(const pc_value *value, const pc_dataset_options *options, bool in_list);

static status_t check_children(const pc_value *value, const pc_dataset_options *options) {
    const pc_value *items = value->as.children.items;
    bool is_dict = value->kind == PC_DICT;
    for (size_t i = is_dict; i < value->as.children.count; i += 1 + is_dict) {
        if (check(&items[i], options, value->kind == PC_LIST) == ST_OK)
            continue;
        if (is_dict && items[i - 1].kind == PC_STRING)
            return fail(ST_BAD_VALUE, "[%s]%s", QUOTE(slice_of_bytes(items[i - 1].as.bytes)), failure_text());
        return fail(ST_BAD_VALUE, "[%" PRId64 "]%s",
                    is_dict && items[i - 1].kind == PC_INT ? items[i - 1].as.integer : (int64_t)i,
                    failure_text());
    }
    return ST_OK;
}

/* A lone integer in a dict or tuple is more likely a length or a speaker than a token, so only lists hold
 * IDs. */
static status_t check(const pc_value *value, const pc_dataset_options *options, bool in_list) {
    switch (value->kind) {
    case PC_INT:
        return in_list ? check_id(options, (uint64_t)value->as.integer, true) : ST_OK;
    case PC_BIG_INT:
        return in_list ? check_id(options, UINT64_MAX, false) : ST_OK;
    case PC_FLOAT:
    case PC_COMPLEX:
        for (int i = 0; i <= (value->kind == PC_COMPLEX) && !options->allow_nonfinite; i++)
            if (!isfinite(value->as.real[i]))
                return refuse_nonfinite(value->as.real[i]);
        return ST_OK;
    case PC_ARRAY:
        return check_array(&value->as.array, options, in_list);
    case PC_LIST:
        return value->as.children.count ? check_children(value, options) : refuse_empty(options, "list");
    case PC_TUPLE:
    case PC_DICT:
        return check_children(value, options);
    default:
        return ST_OK;
    }
}

status_t usefulness_check(const pc_value *value, const pc_dataset_options *options) {
    return check(value, options, false) == ST_OK ? ST_OK : fail(ST_BAD_VALUE, "value%s", failure_text());
}
