/* Moves a variant's records into a new generation, to leave damage, unused space or a linked file behind. The
 * copy has a lane of its own, so other variants are not held up. Writes to this one wait for it, and after
 * damage reads do too. A copy starts only if the disk has room for it. */
#pragma once

#include "variant.h"

/* For when the store has reported ST_CORRUPT, with its message. */
void variant_salvage(struct generation *damaged);
/* For when a commit has found its data file linked into another directory. */
void variant_unlink(struct generation *linked);
/* Starts if much of the file is unused or a salvage is still owed, and writes have gone quiet. */
void variant_compact_if_due(struct variant *variant);

/* What a compaction would free; 0 if that is not worth it, or cannot be done now. */
uint64_t variant_room_to_gain(const struct variant *variant);
/* Starts one that a write waits for. After false, there is no room to gain for a while. */
bool variant_make_room(struct variant *variant);
