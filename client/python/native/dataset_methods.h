/* The methods of _native.Dataset, which dataset_type.c gathers. */
#pragma once

#include "native.h"

typedef PyObject *fast_method(DatasetObject *self, PyObject *const *arguments, Py_ssize_t count,
                              PyObject *keywords);

/* dataset_read.c */
PyObject *dataset_subscript(DatasetObject *self, PyObject *key);
int dataset_contains(DatasetObject *self, PyObject *key);
Py_ssize_t dataset_length(DatasetObject *self);
fast_method dataset_get, dataset_get_many;
PyObject *dataset_missing(DatasetObject *self, PyObject *arguments);
PyObject *dataset_iterate(DatasetObject *self);

/* dataset_write.c */
int dataset_assign(DatasetObject *self, PyObject *key, PyObject *value);
fast_method dataset_put;
PyObject *dataset_put_all(DatasetObject *self, PyObject *triples);
PyObject *dataset_clear(DatasetObject *self, PyObject *unused);

/* dataset_on_demand.c */
fast_method dataset_get_or_compute, dataset_get_or_compute_many;

/* dataset_batch.c */
PyObject *dataset_shapes(DatasetObject *self, PyObject *arguments);
PyObject *dataset_get_slice(DatasetObject *self, PyObject *arguments, PyObject *keywords);
PyObject *dataset_pad(DatasetObject *self, PyObject *arguments);
