/* An array in C order, seen from one of its axes: `outer` runs, each of `length` steps of `step` bytes. */
#pragma once

#include "public.h"
#include "record.h"

struct axis {
    size_t index;
    size_t outer, length, step;
};

/* A negative `index` counts from the last axis. */
MUST_CHECK static inline status_t axis_of(const pc_array *array, int index, struct axis *axis) {
    if (index < -array->ndim || index >= array->ndim)
        return fail(ST_BAD_ARGUMENT, "there is no axis %d in an array of %d dimensions", index, array->ndim);
    *axis = (struct axis){.index = (size_t)(index < 0 ? index + array->ndim : index),
                          .outer = 1,
                          .step = pc_dtype_size(array->dtype)};
    axis->length = array->shape[axis->index];
    for (size_t i = 0; i < array->ndim; i++) {
        axis->outer *= i < axis->index ? array->shape[i] : 1;
        axis->step *= i > axis->index ? array->shape[i] : 1;
    }
    return ST_OK;
}

/* Adds to a set of a record's blocks those that hold `length` steps from `start` on. The array lies at
 * `offset` in the payload. */
static inline void axis_mark_blocks(const struct axis *axis, size_t start, size_t length,
                                    const struct record *head, size_t offset, uint8_t *blocks) {
    size_t limit = record_block_limit(head);
    bool is_whole = length == axis->length;
    size_t size = (is_whole ? axis->outer : 1) * length * axis->step;
    for (size_t run = 0; size && run < (is_whole ? 1 : axis->outer); run++) {
        size_t at = offset + (run * axis->length + start) * axis->step;
        for (size_t block = at / limit; block * limit < at + size; block++)
            blocks[block / 8] |= 1 << block % 8;
    }
}
