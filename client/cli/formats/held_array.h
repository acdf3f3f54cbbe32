/* An array together with its memory, and the reading of its bytes from a file. */
#pragma once

#include <stdio.h>

#include "bytes.h"
#include "phonocache.h"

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

/* Opens a file to read, or with "-" stdin. A file of 0 bytes is refused. */
MUST_CHECK status_t stream_open(const char *path, FILE **file);
/* These give "cut short" at the end of the file. The second appends, and trusts no size before it has seen
 * the bytes. */
MUST_CHECK status_t stream_read(FILE *file, void *to, size_t size);
MUST_CHECK status_t stream_append(FILE *file, struct buffer *to, size_t size);
/* Appends what is left, or `limit` bytes of it. */
MUST_CHECK status_t stream_append_rest(FILE *file, struct buffer *to, size_t limit);
MUST_CHECK status_t stream_seek(FILE *file, uint64_t offset);

static inline status_t cut_short(size_t size, size_t wanted) {
    return fail(ST_BAD_VALUE, "cut short: %zu of %zu bytes", size, wanted);
}
