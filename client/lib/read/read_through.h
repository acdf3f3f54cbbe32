/* Answers from the remote what the daemon does not have. */
#pragma once

#include "fetch.h"
#include "remote_snapshot.h"

/* For a handle that has its tracker, once no key is pending: answers the keys that are absent or corrupt. A
 * record from another source hides the remote's, as it would hide it from a read that names no source. With
 * EFFORT_OPTIONAL, trouble is a warning and leaves misses. */
MUST_CHECK status_t read_through(struct fetch *fetch);

/* One whole record, decoded. */
MUST_CHECK status_t read_found(const struct remote *remote, const struct found *found, pc_record **record);
