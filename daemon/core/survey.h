/* The daemon's round, once a second: it renews its claim, makes sure that the files which it serves from are
 * still in its directory, and gives back the memory of commits where writes have ceased. */
#pragma once

#include "state.h"

void survey_if_due(struct core *core);
