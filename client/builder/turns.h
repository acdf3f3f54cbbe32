/* A build of Python code that takes its rows in turns: round by round if a host brings them, and part by part
 * if a launcher has started several ranks on this machine.
 *
 * Each rank begins with its own part and then looks at all the others, under a lock for each. So every row
 * is computed once, every rank ends with all of them stored, and none waits for a rank that never comes. */
#pragma once

#include "build.h"

bool turns_apply(const struct build *build);
/* Does the work of build_skip_unchanged() and build_compute() for every turn. */
MUST_CHECK status_t turns_run(struct build *build);
