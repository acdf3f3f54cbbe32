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

/* The value, if the function is unchanged and a direct read finds a record that holds. Otherwise NULL, maybe
 * with an exception set. */
PyObject *checker_try_hit(CheckerObject *self, DatasetObject *dataset, PyObject *key, PyObject *source,
                          uint64_t row);

/* `plan(keys)` gives a checker, and the arguments for its get(). False with an exception set. */
bool checker_compute_records(PyObject *plan, const pc_query *queries, size_t count, pc_record **records);
