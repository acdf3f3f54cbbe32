/* Engines' news on stderr. Progress is a bar on a terminal, and otherwise a plain line now and then. */
#pragma once

#include "reporter.h"

extern const struct reporter terminal_reporter;
