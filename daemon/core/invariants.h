/* What holds of the core's state whenever the loop is between two callbacks. */
#pragma once

#include "state.h"

/* For assert(), which every build with tests has. It asserts each by itself, so that a failure names it. */
bool invariants_hold(const struct core *core);
