/* The digest of a row, which each hit of a CachedDataset takes. */
#pragma once

#include "native.h"

/* Takes the containers of rows, an index into them, the project's folder, and a function that gives a text
 * for whatever is not plain data. If no container has the index, that counts itself. */
PyObject *row_digest(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
