/* Stacks arrays of different lengths into one padded batch. */
#include "pad.h"

#include <inttypes.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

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
