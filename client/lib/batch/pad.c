/* Stacks arrays of different lengths into one padded batch. */
#include "pad.h"

#include <inttypes.h>
#include <math.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "cast.h"
#include "element.h"

enum { CACHE_LINE = 64 };

static status_t check_alike(const pc_array *first, const pc_array *other, size_t axis) {
    if (other->dtype != first->dtype || other->ndim != first->ndim)
        return fail(ST_BAD_VALUE, "it is %s of %d dimensions, but the batch's first array is %s of %d",
                    pc_dtype_name(other->dtype), other->ndim, pc_dtype_name(first->dtype), first->ndim);
    for (size_t i = 0; i < first->ndim; i++)
        if (i != axis && other->shape[i] != first->shape[i])
            return fail(ST_BAD_VALUE,
                        "its axis %zu has length %" PRIu64
                        ", but that of the batch's first array has %" PRIu64
                        "; only axis %zu is padded, so choose another",
                        i, other->shape[i], first->shape[i], axis);
    return ST_OK;
}

pc_status pc_pad_lengths(const pc_array *arrays, size_t count, int axis, int64_t *lengths, size_t *unfit) {
    struct axis first;
    *unfit = 0;
    if (count)
        TRY(axis_of(&arrays[0], axis, &first));
    for (; *unfit < count; ++*unfit) {
        TRY(check_alike(&arrays[0], &arrays[*unfit], first.index));
        lengths[*unfit] = (int64_t)arrays[*unfit].shape[first.index];
    }
    return ST_OK;
}

static void repeat(uint8_t *to, size_t size, struct slice element) {
    if (!element.data) {
        memset(to, 0, size);
        return;
    }
    for (size_t done = 0, more; done < size; done += more) {
        more = done ? smaller(done, size - done) : element.size;
        memcpy(to + done, done ? to : element.data, more);
    }
}

#ifdef __SSE2__
/* Copies whole cache lines. With a `step` of 0 it repeats the first 16 bytes. */
static void stream(uint8_t *to, const uint8_t *from, size_t size, size_t step) {
    for (const uint8_t *end = to + size; to < end; to += sizeof(__m128i), from += step)
        _mm_stream_si128((__m128i *)to, _mm_loadu_si128((const __m128i *)from));
}

void pad_flush(void) {
    _mm_sfence();
}
#else
static void stream(uint8_t *to, const uint8_t *from, size_t size, size_t step) {
    for (const uint8_t *end = to + size; to < end; to += 16, from += step)
        memcpy(to, from, 16);
}

void pad_flush(void) {
}
#endif

/* How many of the bytes to stream, from `*lead` on. */
static size_t whole_lines(const uint8_t *to, size_t size, bool streams, size_t *lead) {
    *lead = streams && size >= 4 * (size_t)CACHE_LINE ? -(uintptr_t)to % CACHE_LINE : size;
    return (size - *lead) / CACHE_LINE * CACHE_LINE;
}

void pad_fill(uint8_t *to, size_t size, struct padding padding) {
    size_t lead;
    size_t streamed = whole_lines(to, size, padding.streams, &lead);
    uint8_t pattern[16];
    repeat(pattern, streamed ? sizeof pattern : 0, padding.element);
    repeat(to, lead, padding.element);
    stream(to + lead, pattern, streamed, 0);
    repeat(to + lead + streamed, size - lead - streamed, padding.element);
}

void pad_copy(uint8_t *to, const uint8_t *from, size_t size, bool streams) {
    size_t lead;
    size_t streamed = whole_lines(to, size, streams, &lead);
    memcpy(to, from, lead);
    stream(to + lead, from + lead, streamed, 16);
    memcpy(to + lead + streamed, from + lead + streamed, size - lead - streamed);
}

static void pad_row(uint8_t *to, const uint8_t *data, const struct axis *runs, size_t length,
                    struct padding padding) {
    size_t size = runs->length * runs->step;
    for (size_t run = 0; run < runs->outer && length && runs->step; run++, to += length * runs->step) {
        if (size)
            pad_copy(to, data + run * size, size, padding.streams);
        pad_fill(to + size, length * runs->step - size, padding);
    }
}

pc_status pc_pad(const pc_array *arrays, size_t count, int axis, size_t length, const void *padding,
                 void *batch) {
    for (size_t i = 0; i < count; i++) {
        struct axis runs;
        TRY(axis_of(&arrays[i], axis, &runs));
        TRY(check_alike(arrays, &arrays[i], runs.index));
        if (runs.length > length)
            return fail(ST_BAD_ARGUMENT, "an array of length %zu does not fit a batch of length %zu",
                        runs.length, length);
        size_t row_size = runs.outer * length * runs.step;
        if (row_size)
            pad_row((uint8_t *)batch + i * row_size, arrays[i].data, &runs, length,
                    (struct padding){.element = slice_of(padding, pc_dtype_size(arrays[i].dtype))});
    }
    return ST_OK;
}

/* ---- A padding value in an array's dtype ---- */

/* Exact for any integer of 64 bits. NAN for a larger one. */
static long double real_part(const pc_value *number) {
    const uint8_t *bytes = number->as.bytes.data;
    if (number->kind == PC_BIG_INT)
        return number->as.bytes.size == 9 && bytes[8] == 0 ? (long double)load_le(bytes, 8) : NAN;
    return number->kind >= PC_FLOAT ? (long double)number->as.real[0] : (long double)number->as.integer;
}

/* False if the number is no integer, or lies outside the dtype. */
static bool store_integer(long double number, pc_dtype dtype, uint8_t *element) {
    size_t size = pc_dtype_size(dtype);
    bool is_signed = pc_dtype_name(dtype)[0] == 'i';
    long double end = dtype == PC_DTYPE_BOOL ? 2 : ldexp(1, 8 * (int)size - is_signed);
    if (number != floorl(number) || number >= end || number < (is_signed ? -end : 0))
        return false;
    store_le(element, is_signed ? (uint64_t)(int64_t)number : (uint64_t)number, size);
    return true;
}

pc_status pc_pad_element(const pc_value *number, pc_dtype dtype, uint8_t element[16]) {
    memset(element, 0, 16);
    if (number->kind == PC_NULL)
        return ST_OK;
    if (number->kind > PC_COMPLEX || !pc_dtype_size(dtype))
        return fail(ST_BAD_VALUE, "pad_value has to be a number");
    long double real = real_part(number);
    double parts[] = {(double)real, number->kind == PC_COMPLEX ? number->as.real[1] : 0};
    bool fits = number->kind != PC_BIG_INT || !isnan(real);
    if (dtype_is_floating(dtype))
        fits &= cast_elements(dtype_is_complex(dtype) ? DTYPE_COMPLEX128 : DTYPE_FLOAT64,
                              (const uint8_t *)parts, dtype, element, 1);
    else
        fits = parts[1] == 0 && store_integer(real, dtype, element);
    return fits ? ST_OK
                : fail(ST_BAD_VALUE, "pad_value %g does not fit the arrays' dtype, %s", parts[0],
                       pc_dtype_name(dtype));
}
