/* An array in C order, seen from one of its axes: `outer` runs, each of `length` steps of `step` bytes. */
#pragma once

#include "public.h"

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
