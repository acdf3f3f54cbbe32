/* The library's dtypes in NumPy's terms. */
#pragma once

#include "native.h"

/* NumPy has no bfloat16, so its bits travel as int16. */
static inline int numpy_type_of(unsigned dtype) {
    static const int types[] = {NPY_NOTYPE,  NPY_BOOL,    NPY_INT8,      NPY_INT16,
                                NPY_INT32,   NPY_INT64,   NPY_UINT8,     NPY_UINT16,
                                NPY_UINT32,  NPY_UINT64,  NPY_FLOAT16,   NPY_INT16,
                                NPY_FLOAT32, NPY_FLOAT64, NPY_COMPLEX64, NPY_COMPLEX128};
    return types[dtype];
}

/* 0 for a type that cannot be stored. */
static inline unsigned dtype_of_numpy(int type) {
    if (type == NPY_LONGLONG || type == NPY_ULONGLONG)
        return type == NPY_LONGLONG ? PC_DTYPE_INT64 : PC_DTYPE_UINT64;
    for (unsigned dtype = PC_DTYPE_BOOL; dtype <= PC_DTYPE_COMPLEX128; dtype++)
        if (numpy_type_of(dtype) == type)
            return dtype;
    return 0;
}
