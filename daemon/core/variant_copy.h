/* Moves a variant's records into a new generation, to leave damage or overwritten space behind. Writes wait
 * for it, and after damage so do reads. */
#pragma once

#include "variant.h"

/* For when the store has reported ST_CORRUPT, with its message. False if nothing can be done about it now. */
bool variant_salvage(struct generation *damaged);

/* Starts if most of the file is free pages, and writes have gone quiet. */
void variant_compact_if_due(struct variant *variant);
