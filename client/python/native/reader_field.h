/* A pc_field from a tuple of (dataset, name, axis, is_listed, dtype, padding). */
#pragma once

#include "to_value.h"

struct reader_field {
    DatasetObject *dataset;
    pc_value name;
    struct lent_value padding;
    PyObject *compute; /* borrowed, while a batch is being awaited */
};

/* Both borrow from the tuple. False with an exception set; call reader_field_fini() either way. */
bool reader_field_init(struct reader_field *own, PyObject *tuple, pc_field *field);
void reader_field_fini(struct reader_field *own);

/* Takes pairs of such a tuple and a dtype to cast to, all of one dataset, and a KeyList. Gives for each the
 * lengths, the settled axis, is_listed and dtype, whether that may still change, and the largest shape. */
PyObject *reader_field_survey(PyObject *module, PyObject *arguments);
