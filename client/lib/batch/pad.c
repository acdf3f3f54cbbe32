/* Stacks arrays of different lengths into one padded batch. */
#include "pad.h"

#include <inttypes.h>

#include "axis.h"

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

void pad_fill(uint8_t *to, size_t size, struct slice element) {
    if (!element.data) {
        memset(to, 0, size);
        return;
    }
    for (size_t done = 0, more; done < size; done += more) {
        more = done ? smaller(done, size - done) : element.size;
        memcpy(to + done, done ? to : element.data, more);
    }
}

pc_status pc_pad(const pc_array *arrays, size_t count, int axis, size_t length, const void *padding,
                 void *batch) {
    uint8_t *to = batch;
    for (const pc_array *array = arrays; array < arrays + count; array++) {
        struct axis runs;
        TRY(axis_of(array, axis, &runs));
        TRY(check_alike(arrays, array, runs.index));
        if (runs.length > length)
            return fail(ST_BAD_ARGUMENT, "an array of length %zu does not fit a batch of length %zu",
                        runs.length, length);
        size_t size = runs.length * runs.step;
        for (size_t run = 0; run < runs.outer && length && runs.step; run++, to += length * runs.step) {
            slice_copy(to, slice_after(slice_of(array->data, (run + 1) * size), run * size));
            pad_fill(to + size, length * runs.step - size, slice_of(padding, pc_dtype_size(array->dtype)));
        }
    }
    return ST_OK;
}
