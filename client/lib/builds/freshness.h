/* What a reader checks, who cannot compute: that neither a record's inputs nor its build's have changed. */
#pragma once

#include "phonocache.h"
#include "record.h"

/* ST_STALE, with a message that names the cause and what to run. */
MUST_CHECK status_t freshness_of_record(pc_dataset *dataset, const struct record *head);
/* Whether it is known to be fresh, without a system call. */
bool freshness_is_known(pc_dataset *dataset, const struct record *head);
