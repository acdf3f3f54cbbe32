#include "held_array.h"

#include "description.h"
#include "text.h"

status_t array_measure(unsigned dtype, size_t ndim, const uint64_t *shape, size_t *size) {
    if (ndim > MAX_DIMENSIONS)
        return fail(ST_BAD_VALUE, "it has more than %d dimensions", MAX_DIMENSIONS);
    struct node node = {.dtype = (uint8_t)dtype, .ndim = (uint8_t)ndim};
    memcpy(node.shape, shape, ndim * sizeof *shape);
    if (!description_place_array(&node, &(uint64_t){0}) || node.size > CEILING_VALUE_SIZE)
        return fail(ST_BAD_VALUE, "its shape is damaged, or needs more than the limit of %s",
                    SIZE_TEXT(CEILING_VALUE_SIZE));
    *size = node.size;
    return ST_OK;
}

void held_array_describe(struct held_array *held, unsigned dtype, size_t ndim, const uint64_t *shape) {
    memmove(held->shape, shape, ndim * sizeof *shape);
    held->array = (pc_array){
        .dtype = (uint8_t)dtype, .ndim = (uint8_t)ndim, .shape = held->shape, .data = held->storage.data};
}

status_t held_array_read(struct held_array *held, FILE *file, unsigned dtype, size_t ndim,
                         const uint64_t *shape) {
    size_t size;
    held->storage.size = 0;
    TRY(array_measure(dtype, ndim, shape, &size));
    TRY(stream_append(file, &held->storage, size));
    held_array_describe(held, dtype, ndim, shape);
    return ST_OK;
}

status_t held_array_describe_row(struct held_array *held, unsigned dtype) {
    held_array_describe(held, dtype, 1, &(uint64_t){held->storage.size / dtype_size(dtype)});
    return buffer_status(&held->storage);
}

void held_array_fini(struct held_array *held) {
    buffer_fini(&held->storage);
}
