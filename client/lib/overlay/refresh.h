/* Looks for the remote's later commits, and keeps the daemon's records in step with them. */
#pragma once

#include "attach.h"
#include "tracker.h"

/* As tracker_of(), but when a look is due it tries the remote, whose failure is only a warning. */
MUST_CHECK status_t tracker_open(pc_dataset *dataset, enum effort effort, struct tracker **tracker);
/* Attaches the handle, and if it has a remote calls tracker_open(). */
MUST_CHECK status_t dataset_open(pc_dataset *dataset, enum effort effort);

/* A job that only hits has to look too: in each new worker, and now and then. */
static inline bool tracker_is_due(const struct tracker *tracker) {
    return tracker->process != process_id() || clock_coarse_ms() >= tracker->look_due_ms;
}

/* Looks for later commits of its version. With `renews`, of the newest version. */
MUST_CHECK status_t tracker_refresh(struct tracker *tracker, enum effort effort, bool renews);
/* Whether a miss is worth a look. After the first few, a run of misses gets one a second, or fewer if they
 * can be computed. */
bool tracker_may_look(struct tracker *tracker, enum effort effort);
/* A fresh snapshot, or NULL if it has no records. A remote that is down fails only if this
 * node has never seen the variant. */
MUST_CHECK status_t tracker_newest(pc_dataset *dataset, struct remote_snapshot **snapshot);

/* Sends a request about the attached variant. If the daemon's records are of another version of the remote
 * than this job's, a read gives ST_NO_DATASET and a write ST_BUSY. */
MUST_CHECK status_t dataset_call(pc_dataset *dataset, struct call *call);
/* As dataset_call(), creating the variant if it does not exist. */
MUST_CHECK status_t dataset_call_to_store(pc_dataset *dataset, struct call *call);
