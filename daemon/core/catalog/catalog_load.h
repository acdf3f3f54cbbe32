/* Start-up: fills the catalog from the data directory, and begins to mend what is damaged. */
#pragma once

#include "state.h"

/* Waits for the disk. */
MUST_CHECK status_t catalog_load(struct core *core);
