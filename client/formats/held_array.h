/* An array together with its memory. */
#pragma once

#include "phonocache.h"
#include "stream.h"

/* Starts zeroed, and can be filled again and again. */
struct held_array {
    pc_array array; /* little-endian and in C order, pointing into this struct */
    uint64_t shape[PC_MAX_DIMENSIONS];
    struct buffer storage;
};

static inline size_t array_size(const pc_array *array) {
    return pc_array_count(array) * pc_dtype_size(array->dtype);
}

static inline struct slice array_bytes(const pc_array *array) {
    return slice_of(array->data, array_size(array));
}

/* For the cleanup attribute. */
static inline void close_if_open(FILE **file) {
    if (*file)
        fclose(*file);
}

/* Gives the bytes that such an array takes. ST_BAD_VALUE if no record could hold it. */
MUST_CHECK status_t array_measure(unsigned dtype, size_t ndim, const uint64_t *shape, size_t *size);

/* Describes what is in `storage`, which has the right size. */
void held_array_describe(struct held_array *held, unsigned dtype, size_t ndim, const uint64_t *shape);
/* Reads such an array's bytes. */
MUST_CHECK status_t held_array_read(struct held_array *held, FILE *file, unsigned dtype, size_t ndim,
                                    const uint64_t *shape);
/* The bytes in `storage` as a row of this type. */
MUST_CHECK status_t held_array_describe_row(struct held_array *held, unsigned dtype);
void held_array_fini(struct held_array *held);
