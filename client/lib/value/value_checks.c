#include "value_checks.h"

#include <inttypes.h>
#include <math.h>

#include "description.h"
#include "grid.h"
#include "public.h"
#include "tolerance.h"

/* ---- Empty, not finite, or outside the vocabulary ---- */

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

/* ---- Whether a tolerance suits a value ---- */

/* The least ratio of an array's power to that of its rounding errors. At 1/64, log-mels have about 52 dB,
 * normalised features 41 dB, speech 21 dB, and a tone at full scale 38 dB. */
#define LEAST_RATIO 1e3
#define LEAST_RATIO_OF_AUDIO 1e4
/* The peaks of a linear spectrogram keep that ratio high, while the rest turns to zeros. In a shorter array,
 * zeros may be chance. */
enum { LEAST_COUNT_FOR_ZEROS = 100, MOST_ZEROS_ONE_IN = 4 };

const json_t *rounding_of_child(const json_t *tolerance, const pc_value *value, size_t index) {
    if (value->kind != PC_DICT)
        return tolerance_of_index(tolerance, (int64_t)index);
    const pc_value *name = &value->as.children.items[index - 1];
    if (name->kind == PC_STRING)
        return tolerance_of_name(tolerance, slice_of_bytes(name->as.bytes));
    if (name->kind == PC_INT)
        return tolerance_of_index(tolerance, name->as.integer);
    return json_is_object(tolerance) ? NULL : tolerance;
}

static bool is_rounded_array(const pc_value *value) {
    return value->kind == PC_ARRAY && value->as.array.ndim && pc_array_count(&value->as.array) &&
           dtype_is_floating(value->as.array.dtype);
}

static bool has_floats(const pc_value *value) {
    for (size_t i = 0; kind_has_children(value->kind) && i < value->as.children.count; i++)
        if (has_floats(&value->as.children.items[i]))
            return true;
    return is_rounded_array(value);
}

struct loss {
    double power, noise, peak;
    size_t nonzero, zeroed;
};

ALWAYS_INLINE struct loss measure(unsigned part, size_t width, const uint8_t *data, size_t size,
                                  double step) {
    struct loss loss = {0};
    for (size_t at = 0; at < size; at += width) {
        double real = grid_real(part, load_le(data + at, width));
        int64_t index;
        if (real == 0 || !grid_index(part, real, step, &index))
            continue;
        double error = grid_real(part, grid_bits(part, index, step)) - real;
        loss.power += real * real;
        loss.noise += error * error;
        loss.peak = fabs(real) > loss.peak ? fabs(real) : loss.peak;
        loss.nonzero++;
        loss.zeroed += index == 0;
    }
    return loss;
}

/* A number that can only be meant for this array is trusted, unless the array looks like audio. */
static bool ruins_array(const pc_array *array, double tolerance, bool is_alone) {
    size_t long_axes = 0;
    for (size_t axis = 0; axis < array->ndim; axis++)
        long_axes += array->shape[axis] > 1;
    double step = grid_step(array->dtype, tolerance);
    if (step == 0 || (is_alone && long_axes != 1))
        return false;
    unsigned part = dtype_part(array->dtype);
    size_t size = pc_array_count(array) * dtype_size(array->dtype);
    struct loss loss = part == DTYPE_FLOAT32 ? measure(DTYPE_FLOAT32, 4, array->data, size, step)
                                             : measure(part, dtype_size(part), array->data, size, step);
    if (long_axes == 1 && loss.peak <= 1)
        return loss.noise * LEAST_RATIO_OF_AUDIO > loss.power;
    return !is_alone &&
           (loss.noise * LEAST_RATIO > loss.power ||
            (loss.nonzero >= LEAST_COUNT_FOR_ZEROS && loss.zeroed * MOST_ZEROS_ONE_IN > loss.nonzero));
}

static bool ruins(const pc_value *value, double tolerance, bool is_alone) {
    for (size_t i = 0; kind_has_children(value->kind) && i < value->as.children.count; i++)
        if (ruins(&value->as.children.items[i], tolerance, is_alone))
            return true;
    return is_rounded_array(value) && ruins_array(&value->as.array, tolerance, is_alone);
}

/* As Python writes it, or with `is_bare` as the command takes it. */
static struct formatted name_of_child(const pc_value *value, size_t index, bool is_bare) {
    const pc_value *name = value->kind == PC_DICT ? &value->as.children.items[index - 1] : NULL;
    if (!name || name->kind == PC_INT)
        return text_format("%" PRId64, name ? name->as.integer : (int64_t)index);
    if (name->kind != PC_STRING)
        return text_format("?");
    struct formatted quoted = text_format("%s", QUOTE(slice_of_bytes(name->as.bytes)));
    return is_bare ? text_format("%.*s", (int)strlen(quoted.text) - 2, quoted.text + 1) : quoted;
}

static status_t check_one_number(const pc_value *value, double tolerance) {
    size_t stride = value->kind == PC_DICT ? 2 : 1;
    size_t count = kind_has_children(value->kind) ? value->as.children.count : 0;
    size_t with_floats = 0;
    for (size_t i = stride - 1; i < count; i += stride)
        with_floats += has_floats(&value->as.children.items[i]);
    size_t ruined = count;
    size_t suited = count;
    for (size_t i = stride - 1; i < count; i += stride) {
        const pc_value *field = &value->as.children.items[i];
        if (ruins(field, tolerance, with_floats == 1))
            ruined = smaller(ruined, i);
        else if (has_floats(field))
            suited = smaller(suited, i);
    }
    if (ruined == count)
        return ST_OK;
    size_t shown = suited < count ? suited : ruined;
    return fail(ST_BAD_VALUE,
                "a tolerance of %g would wipe out the detail of the field %s; name each field that is to be "
                "rounded, as in "
                "tolerance={%s: %g} or --tolerance %s=%g",
                tolerance, name_of_child(value, ruined, false).text, name_of_child(value, shown, false).text,
                tolerance, name_of_child(value, shown, true).text, tolerance);
}

static status_t check_names(const pc_value *value, const json_t *tolerance) {
    size_t stride = value->kind == PC_DICT ? 2 : 1;
    for (size_t i = stride - 1; kind_has_children(value->kind) && i < value->as.children.count; i += stride)
        if (rounding_of_child(tolerance, value, i))
            return ST_OK;
    if (!has_floats(value))
        return ST_OK;
    return fail(ST_BAD_VALUE, "the value has none of the fields that the tolerance names, such as %s; %s",
                QUOTE_TEXT(json_object_iter_key(json_object_iter((json_t *)tolerance))),
                kind_has_children(value->kind) ? "name one that it has" : "give one number for an array");
}

status_t rounding_check(const pc_value *value, const json_t *tolerance) {
    if (json_is_object(tolerance))
        return check_names(value, tolerance);
    return tolerance ? check_one_number(value, json_number_value(tolerance)) : ST_OK;
}
