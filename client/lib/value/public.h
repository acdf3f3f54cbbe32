/* Where the public header's types meet those of proto/. */
#pragma once

#include "bytes.h"
#include "phonocache.h"

static inline struct slice slice_of_bytes(pc_bytes bytes) {
    return slice_of(bytes.data, bytes.size);
}

static inline pc_bytes bytes_of_slice(struct slice slice) {
    return (pc_bytes){slice.data, slice.size};
}

static inline struct slice slice_of_source(const pc_source *source) {
    return source ? slice_of(source->digest, sizeof source->digest) : NO_SLICE;
}

/* Copies a caller's option struct, which may be NULL, older or newer, into one of this version. */
MUST_CHECK status_t options_copy(void *ours, size_t our_size, const void *theirs);
