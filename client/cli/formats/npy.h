/* NumPy's .npy files: versions 1 to 3, either byte order, either memory order. Nothing is ever unpickled. */
#pragma once

#include "bytes.h"
#include "phonocache.h"

struct npy {
    pc_array array; /* little-endian and in C order, pointing into this struct */
    uint64_t shape[PC_MAX_DIMENSIONS];
    struct buffer storage;
};

/* Call npy_fini() even if these fail. An unfit file gives ST_BAD_VALUE and its true cause. */
MUST_CHECK status_t npy_read(struct npy *npy, const char *path);
/* Parses `npy->storage`. */
MUST_CHECK status_t npy_parse(struct npy *npy);
void npy_fini(struct npy *npy);

/* A regular file appears whole or not at all. */
MUST_CHECK status_t npy_write(const char *path, const pc_array *array);
