/* Reading a variant's evidence, and changing it under the lock of its name. following.h and variants.h
 * declare the other calls. */
#pragma once

#include "following.h"
#include "variants.h"

MUST_CHECK status_t evidence_lock(const pc_dataset *dataset, struct lock **lock);
/* Takes the lock, and gives a copy to change. It is an empty object if the variant has none. */
MUST_CHECK status_t evidence_begin(pc_dataset *dataset, struct lock **lock, json_t **evidence);
