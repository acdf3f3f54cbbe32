/* What a job, which is a process with its workers, knows of time. Only changes from before it first opened a
 * name count, so no edit stops it. Times are Unix microseconds. */
#pragma once

#include "builds.h"

/* When the job opened the handle's name, which is now if it has not yet. */
uint64_t job_since(pc_dataset *dataset);
/* Builds that were started after this are no concern of the job's. */
uint64_t job_horizon(pc_dataset *dataset);
/* True only for the first call for the handle's name. */
bool job_may_warn(pc_dataset *dataset);

/* The input with this digest was as its records had it until that time. */
void job_remember(uint64_t input, uint64_t until);
bool job_has_seen(uint64_t input, uint64_t since);

definition_reader *job_definition_reader(void);

/* A worker that opens a name gets the variant that its parent last found for it. `asked` is the fingerprint
 * of the settings that were given, or "". The second gives 0 in that parent itself. */
void job_note_choice(const pc_dataset *dataset, const char *asked, const char *fingerprint);
uint64_t job_parents_choice(const pc_dataset *dataset, const char *asked);
