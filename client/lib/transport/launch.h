/* Starting a private daemon. */
#pragma once

#include "endpoint.h"
#include "patience.h"

/* ST_OK once the directory's daemon is ready. ST_BUSY if another has the directory, be it starting or
 * stopping. Any other failure carries the daemon's own reason. */
MUST_CHECK status_t launch_daemon(const struct endpoint *endpoint, const struct patience *patience);
