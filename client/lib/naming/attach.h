/* Finds the variant of a handle that was given no config. */
#pragma once

#include "dataset.h"

/* Makes sure that the handle has its identity. ST_NO_DATASET if the name has no variant yet. */
MUST_CHECK status_t dataset_attach(pc_dataset *dataset, enum effort effort);
/* As dataset_attach(), but a new name gets the variant without a config, and a read-only handle is refused.
 */
MUST_CHECK status_t dataset_attach_to_store(pc_dataset *dataset, enum effort effort);
