/* The loop behind phonocache._follow.evidence.Probes, which runs on each memoized call. */
#pragma once

#include "native.h"

/* Takes the slots, the contents, and the object that stands for an absent value. */
PyObject *probes_unchanged(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
