/* Reads single array elements of any dtype. */
#pragma once

#include "description.h"

static inline bool dtype_is_signed(unsigned dtype) {
    return dtype >= DTYPE_INT8 && dtype <= DTYPE_INT64;
}

static inline bool dtype_is_integer(unsigned dtype) {
    return dtype >= DTYPE_INT8 && dtype <= DTYPE_UINT64;
}

static inline bool dtype_is_complex(unsigned dtype) {
    return dtype >= DTYPE_COMPLEX64;
}

/* The dtype of a complex number's parts; any other is its own. */
static inline unsigned dtype_part(unsigned dtype) {
    return dtype_is_complex(dtype) ? dtype - DTYPE_COMPLEX64 + DTYPE_FLOAT32 : dtype;
}

/* For booleans and integers. A signed one comes back in two's complement. */
uint64_t element_integer(unsigned dtype, const void *data, size_t index);

/* For the four real floating-point types. */
double element_real(unsigned dtype, const void *data, size_t index);
