/* NumPy's .npy files: versions 1 to 3, either byte order, either memory order. Nothing is ever unpickled. */
#pragma once

#include "held_array.h"

/* An unfit file gives ST_BAD_VALUE and its true cause, without its path. */
MUST_CHECK status_t npy_read(struct held_array *held, const char *path);
/* The same for a file's bytes, which are in `npy->storage`. */
MUST_CHECK status_t npy_parse(struct held_array *npy);

/* A file that is read some rows at a time, as it may be larger than any value. */
struct npy_rows {
    FILE *file;
    uint8_t dtype, ndim;
    uint64_t shape[PC_MAX_DIMENSIONS];
    bool big_endian;
};

/* Fails as npy_read() does. Call npy_rows_fini() even then. */
MUST_CHECK status_t npy_rows_init(struct npy_rows *rows, const char *path);
MUST_CHECK status_t npy_rows_next(struct npy_rows *rows, uint64_t count, struct held_array *held);
void npy_rows_fini(struct npy_rows *rows);

/* What goes before the array's bytes. */
MUST_CHECK status_t npy_append_header(struct buffer *out, const pc_array *array);
/* As an output does. */
MUST_CHECK status_t npy_write(const char *path, const pc_array *array);
