/* The worker behind --exec. It runs the command once for each chunk of rows and closes its input, so it works
 * whether or not the command flushes, and it trusts only a run that ended well with one line for each row. */
#pragma once

/* This program becomes that worker when it is run with this, the row timeout in ms, and the command. */
#define EXEC_WORKER_FLAG "--exec-worker"

int exec_worker_main(const char *timeout_ms, const char *command);
