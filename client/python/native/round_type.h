/* _native.Round: the rows that a host has read for the builder's next round. */
#pragma once

#include "native.h"

#include "host.h"

/* Gives the builder all the rows of such an object, and empties it. */
status_t round_hand_over(PyObject *rows, struct round *round);
