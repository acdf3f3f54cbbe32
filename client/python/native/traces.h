/* A trace as Python sees it: a dict from each input's name to its digest. A name is a text whose first
 * character is the entry's kind, and whose rest is encoded as a path is. */
#pragma once

#include "following.h"
#include "native.h"

/* False with an exception set. */
bool trace_from_dict(PyObject *inputs, struct buffer *trace);
PyObject *dict_from_trace(struct slice trace);

/* Tells any computation that is being traced of a read of these keys: one, a tuple, or NULL for all. False
 * with an exception set. */
bool note_read(DatasetObject *dataset, enum trace_kind kind, PyObject *keys);
