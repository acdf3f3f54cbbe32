/* The dtypes, and reading single elements of any. */
#pragma once

#include "bytes.h"

/* Constant, stored code, bytes per element, family, and NumPy's name. */
#define DTYPES(X) \
    X(BOOL, 1, 1, BOOL, "bool") \
    X(INT8, 2, 1, SIGNED, "int8") \
    X(INT16, 3, 2, SIGNED, "int16") \
    X(INT32, 4, 4, SIGNED, "int32") \
    X(INT64, 5, 8, SIGNED, "int64") \
    X(UINT8, 6, 1, UNSIGNED, "uint8") \
    X(UINT16, 7, 2, UNSIGNED, "uint16") \
    X(UINT32, 8, 4, UNSIGNED, "uint32") \
    X(UINT64, 9, 8, UNSIGNED, "uint64") \
    X(FLOAT16, 10, 2, REAL, "float16") \
    X(BFLOAT16, 11, 2, REAL, "bfloat16") \
    X(FLOAT32, 12, 4, REAL, "float32") \
    X(FLOAT64, 13, 8, REAL, "float64") \
    X(COMPLEX64, 14, 8, COMPLEX, "complex64") \
    X(COMPLEX128, 15, 16, COMPLEX, "complex128")

enum {
#define X(name, code, ...) DTYPE_##name = (code),
    DTYPES(X)
#undef X
};

enum dtype_family { FAMILY_NONE, FAMILY_BOOL, FAMILY_SIGNED, FAMILY_UNSIGNED, FAMILY_REAL, FAMILY_COMPLEX };

struct dtype_traits {
    size_t size;
    enum dtype_family family;
    const char *name;
};

/* All zero for an unknown code. */
const struct dtype_traits *dtype_traits(unsigned dtype);

static inline size_t dtype_size(unsigned dtype) {
    return dtype_traits(dtype)->size;
}

static inline bool dtype_is_signed(unsigned dtype) {
    return dtype_traits(dtype)->family == FAMILY_SIGNED;
}

static inline bool dtype_is_integer(unsigned dtype) {
    return dtype_is_signed(dtype) || dtype_traits(dtype)->family == FAMILY_UNSIGNED;
}

static inline bool dtype_is_complex(unsigned dtype) {
    return dtype_traits(dtype)->family == FAMILY_COMPLEX;
}

/* Real or complex. */
static inline bool dtype_is_floating(unsigned dtype) {
    return dtype_traits(dtype)->family == FAMILY_REAL || dtype_is_complex(dtype);
}

/* The dtype of a complex number's parts; any other is its own. */
static inline unsigned dtype_part(unsigned dtype) {
    if (!dtype_is_complex(dtype))
        return dtype;
    return dtype == DTYPE_COMPLEX64 ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
}

/* For booleans and integers. A signed one comes back in two's complement. */
uint64_t element_integer(unsigned dtype, const void *data, size_t index);

/* For the four real floating-point types. */
double element_real(unsigned dtype, const void *data, size_t index);
