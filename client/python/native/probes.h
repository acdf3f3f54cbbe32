/* The loop behind phonocache._follow.evidence.Probes, which runs on each call of a cached function. */
#pragma once

#include "native.h"

/* False with an exception set. */
bool probes_init(void);

bool attribute_is(PyObject *owner, PyObject *name, PyObject *sought);

/* `probes` is a tuple of the slots, the contents, the looks, and the object that stands for an absent value.
 * If a look raises, this is false with the exception set. */
bool probes_hold(PyObject *probes);
