/* Once a second the daemon makes sure that the files which it serves from are still in its directory. Each
 * commit checks that too, but readers need this: they are served from memory, from maps and from their own
 * descriptors, and would go on with the old values after a backup was restored.
 *
 * The same round renews the directory's claim, and gives back the memory of commits where writes have ceased.
 */
#pragma once

#include "state.h"

void directory_check_if_due(struct core *core);
