/* Which of a name's variants are current, and which have been replaced. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "phonocache.h"
#include "status.h"

/* Whether a later variant of the same owner has taken this one's place. All are entries as
 * variants_describe() or variants_list() gives them. What was put or imported is never replaced. */
bool succession_is_replaced(const json_t *datasets, const json_t *entry);

/* Adds "current" to each dataset of a status: whether its name and settings lead to it. Where no variant with
 * its settings has a build, it is current until it is replaced. Adds "accepts_next" too. */
MUST_CHECK status_t succession_mark_current(pc_cache *cache, json_t *status);
