/* Which part of a build's work, and which GPUs, belong to this process. It goes by the variables of whatever
 * has started it: torchrun, Lightning, mpirun or SLURM. */
#pragma once

#include <jansson.h>

#include "pack.h"
#include "reporter.h"

/* Reads "I/N", or for "auto" finds this process's place among all that run the same command, and reports it.
 */
MUST_CHECK status_t placement_parse_shard(const char *text, const struct reporter *reporter,
                                          struct shard *shard);

struct local_rank {
    size_t index, count;
    size_t own_gpus; /* how many srun has reserved for this rank alone; 0 if it does not say */
};

/* This process's place among those on its own machine. Unfit variables give 0 of 1. */
struct local_rank placement_local_rank(void);

/* Appends, for each of this rank's GPUs, what $CUDA_VISIBLE_DEVICES and $HIP_VISIBLE_DEVICES have to be.
 * `option` is "all", or numbers that count among the GPUs which this process may see. */
MUST_CHECK status_t placement_choose_gpus(const char *option, struct local_rank rank,
                                          const struct reporter *reporter, json_t *devices);
