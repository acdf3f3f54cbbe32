/* Moves a variant's records into a new generation, to leave damage or overwritten space behind. The copy has
 * a lane of its own, so other variants are not held up. After damage, requests for this one wait for it. A
 * compaction lets reads pass, and is given up for a write. */
#pragma once

#include "variant.h"

/* For when the store has reported ST_CORRUPT, with its message. False if nothing can be done about it now. */
bool variant_salvage(struct generation *damaged);
/* Starts if most of the file is free pages or a salvage is still owed, and writes have gone quiet. */
void variant_compact_if_due(struct variant *variant);
