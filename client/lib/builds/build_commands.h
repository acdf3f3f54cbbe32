#pragma once

#include "builds.h"

/* For records that were all replaced by hand. */
MUST_CHECK status_t builds_drop_all(pc_dataset *dataset);
