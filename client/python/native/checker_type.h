/* _native.Checker: one function as the library knows it, and the check of records against it. */
#pragma once

#include "following.h"
#include "native.h"

typedef struct {
    PyObject_HEAD
    PyObject *arguments; /* from which the next two borrow; it keeps the cache alive, too */
    PyObject *code_for, *probes;
    struct function function;
    struct checker *checker;
} CheckerObject;

extern PyType_Spec checker_spec;
extern PyTypeObject *checker_type;

/* The value, if the function is unchanged and a direct read finds a record that holds. Otherwise NULL, maybe
 * with an exception set. */
PyObject *checker_try_hit(CheckerObject *self, DatasetObject *dataset, PyObject *key, PyObject *source,
                          uint64_t row);

/* In dataset_compute.c. */
PyObject *checker_get_values(PyObject *self, PyObject *arguments);
