/* What started this process, and how many others it started to run the same command. */
#pragma once

#include "reporter.h"

/* Gives this process's place among them, from the environment, and reports what it found. The place
 * may be out of range if the variables are. */
MUST_CHECK status_t launcher_find_place(int64_t *index, int64_t *count, const struct reporter *reporter);

struct local_rank {
    size_t index, count;
    size_t own_gpus; /* how many srun has reserved for this rank alone; 0 if it does not say */
};

/* This process's place among those on its own machine. Unfit variables give 0 of 1. */
struct local_rank launcher_local_rank(void);
