/* What a reader checks, who cannot compute: that neither a record's inputs nor its build's have changed. */
#pragma once

#include "build_list.h"
#include "job.h"
#include "record.h"

/* ST_STALE, with a message that names the cause and what to run. */
MUST_CHECK status_t freshness_of_record(pc_dataset *dataset, const struct record *head);
/* Whether it is known to be fresh, without a system call. */
bool freshness_is_known(pc_dataset *dataset, const struct record *head);

/* These two give ST_STALE with the cause alone. */
MUST_CHECK status_t freshness_of_build(pc_dataset *dataset, struct listed_build *build);
/* For a trace's entry of a record or a dataset. */
MUST_CHECK status_t freshness_of_upstream(pc_dataset *dataset, const struct trace_entry *entry);
/* Adds what to run to the message of ST_STALE. `build` may be NULL. */
status_t freshness_advise(pc_dataset *dataset, const struct listed_build *build, status_t status);

static inline bool dataset_checks(const pc_dataset *dataset) {
    return !dataset->options.unchecked;
}

/* Another job has run it since this one began, perhaps on its own copy of the files. */
static inline bool build_is_later(pc_dataset *dataset, const struct listed_build *build) {
    return build->started > job_horizon(dataset);
}

/* Where the handle's names of files lead first. */
static inline struct origin reader_origin(const pc_dataset *dataset) {
    return (struct origin){dataset->cache, dataset->builds.project ? dataset->builds.project : "", "", NULL};
}
