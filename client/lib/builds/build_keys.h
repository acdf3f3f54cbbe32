/* The keys of a handle on a variant that has builds. Of the records that no build holds, the *former* ones
 * were made by a build, and are no longer the handle's. The others were put, or computed on demand. */
#pragma once

#include "build_list.h"

/* Adds the rows of the build that the handle's tag names, in byte order, to an empty list. */
MUST_CHECK status_t build_keys_add_tagged(pc_dataset *dataset, struct listed_build *build, pc_key_list *keys);
/* Visits the heads of the records that were put, or computed on demand, and that no build holds. */
MUST_CHECK status_t build_keys_visit_unbuilt(pc_dataset *dataset, head_visitor *visit, void *context);
