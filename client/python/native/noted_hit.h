/* The usual hit on a record that has read files. _follow/ledger.py makes the notes and their keys. */
#pragma once

#include "native.h"

/* Takes (notes, scope, project folder, records, key, source). Gives the record's value if its note lists only
 * files, and they are as they were. Gives None in every other case, for Python to look closer. */
PyObject *noted_hit(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
