/* Finds records in a data file without its index, by their magic and their checksums. */
#pragma once

#include "record.h"

/* Calls `found` with each record that is intact under `seed`, outdated ones included. */
MUST_CHECK status_t carve_records(int fd, uint64_t seed,
                                  status_t (*found)(void *context, const struct record *record),
                                  void *context);
