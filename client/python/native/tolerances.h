/* A tolerance between its form in tolerance.h and Python's: a float, which is 0 for none, or a dict of them.
 */
#pragma once

#include "native.h"
#include "tolerance.h"

/* The caller releases it, even after a failure. False with an exception set. */
bool tolerance_from_object(PyObject *object, json_t **tolerance);
PyObject *tolerance_to_object(const json_t *tolerance);
