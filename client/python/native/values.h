/* Python objects as the library's values, in to_value.c, and back, in from_record.c. */
#pragma once

#include "native.h"
#include "tolerance.h"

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

/* ---- From Python ---- */

struct lent_value {
    pc_value value;
    PyObject *kept; /* a list of everything that `value` points into */
    PyObject *path; /* after a refusal: where in the object, as in "['ids'][2]" */
};

/* False, with InvalidValueError naming the key and any dataset, if the object cannot be stored. Call
 * lent_value_fini() either way. */
bool lent_value_init(struct lent_value *lent, PyObject *object, const pc_dataset *dataset, pc_bytes key);
void lent_value_fini(struct lent_value *lent);
#define SCOPED_VALUE SCOPED(lent_value_fini) struct lent_value

/* As a read would give it back. NULL with an exception set. */
pc_record *record_from_object(PyObject *object);
/* From a float, which is 0 for none, or a dict of them. The caller releases it, even after a failure. False
 * with an exception set. */
bool tolerance_from_object(PyObject *object, json_t **tolerance);

/* ---- To Python ---- */

/* Takes over the record, also on failure. */
PyObject *object_from_record(pc_record *record);

/* A list with None for each NULL. Each record that it takes over becomes NULL. */
PyObject *list_from_records(pc_record **records, size_t count);

PyObject *text_of_json(const json_t *json);
PyObject *tolerance_to_object(const json_t *tolerance);
