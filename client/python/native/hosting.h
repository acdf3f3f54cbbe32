/* The builder, with Python as its host. */
#pragma once

#include "native.h"

PyObject *build_run(PyObject *module, PyObject *arguments);
PyObject *build_end_tasks(PyObject *module, PyObject *arguments);
PyObject *build_shard_of(PyObject *module, PyObject *arguments);
PyObject *build_die_with_parent(PyObject *module, PyObject *unused);
