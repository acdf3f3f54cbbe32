/* The builds in a pack that is being written. */
#pragma once

#include "pack.h"
#include "phonocache.h"

/* Call right after pack_writer_begin(), with the same evidence. */
MUST_CHECK status_t pack_add_pieces(struct pack_writer *writer, pc_dataset *dataset, const json_t *evidence);
