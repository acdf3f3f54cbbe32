/* A process of its own publishes what is computed on this node, so that it outlives the workers:
 * `phonocache push --background`. */
#pragma once

#include "tracker.h"

/* Call it once results have been stored. It never waits for the remote, and never fails. */
void background_wake(struct tracker *tracker);
