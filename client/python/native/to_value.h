/* A Python object as a pc_value. */
#pragma once

#include "native.h"

struct lent_value {
    pc_value value;
    PyObject *kept; /* a list of everything that `value` points into */
    PyObject *path; /* after a refusal: where in the object, as in "['ids'][2]" */
};

/* False, with InvalidValueError naming the key and any dataset, if the object cannot be stored. Call
 * lent_value_fini() either way. */
bool lent_value_init(struct lent_value *lent, PyObject *object, const pc_dataset *dataset, pc_bytes key);
void lent_value_fini(struct lent_value *lent);

/* As a read would give it back. NULL with an exception set. */
pc_record *record_from_object(PyObject *object);
