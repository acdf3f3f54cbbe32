/* A record's value as a Python object. */
#pragma once

#include "native.h"

/* Takes over the record, also on failure. */
PyObject *object_from_record(pc_record *record);

/* A list with None for each NULL. Takes over all the records. */
PyObject *list_from_records(pc_record **records, size_t count);

/* A NumPy array of the right bits becomes what `array` was stored as. Takes over the reference. */
PyObject *restore_flavor(PyObject *plain, const pc_array *array);
