/* What holds of the core's state whenever the loop is between two callbacks. */
#pragma once

#include "state.h"

/* Asserts all of it. Does nothing under NDEBUG, which no build with tests has. */
void invariants_check(const struct core *core);
