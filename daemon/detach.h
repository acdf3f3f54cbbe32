/* Going into the background, for a daemon that a client starts. */
#pragma once

#include <stdbool.h>

#include "status.h"

/* Returns in a child that has its own session and none of the starter's descriptors. The parent waits for
 * detach_report(), prints a failure and exits with the status given there. */
MUST_CHECK status_t detach_begin(void);

/* Sends stderr to the log file in the working directory. */
void detach_open_log(void);

/* Releases the parent. `message` is empty on success. False if there is no parent waiting. */
bool detach_report(int exit_status, const char *message);
