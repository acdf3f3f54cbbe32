/* Which GPUs a build's workers get. It asks no driver, since that would spoil CUDA for a forked worker. */
#pragma once

#include <jansson.h>

#include "launcher.h"

/* How many this process may see, of NVIDIA's or else of AMD's. */
size_t devices_count(void);

/* Appends, for each of this rank's GPUs, what $CUDA_VISIBLE_DEVICES and $HIP_VISIBLE_DEVICES have to be.
 * `option` is "all", or numbers that count among the GPUs which this process may see. */
MUST_CHECK status_t devices_choose(const char *option, struct local_rank rank,
                                   const struct reporter *reporter, json_t *devices);
