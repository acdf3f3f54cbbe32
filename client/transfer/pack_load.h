/* Stores packs so that one which is cut or damaged changes nothing. */
#pragma once

#include "pack_set.h"

/* Into an empty dataset they are read once, through a draft. Otherwise all are checked first. */
MUST_CHECK status_t pack_load(pc_cache *cache, const struct pack_file *files, size_t count,
                              pc_dataset *dataset, const struct reporter *reporter,
                              struct intake_counts *counts);
