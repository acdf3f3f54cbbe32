/* One producer process, and the protocol on its descriptor 3.
 *
 * Each side sends lines of JSON. The worker starts with {"config": ...} or {"error": ...}. It then answers
 * each request in order with {"ids": [...]} or {"error": ...}. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "bytes.h"

struct worker {
    pid_t pid; /* 0 unless it runs */
    int fd;
    struct buffer outgoing;
    struct buffer incoming;
    size_t consumed; /* of `incoming` */
};

MUST_CHECK status_t worker_start(struct worker *worker, char *const *argv);

/* Ends the process, at once or after a moment to exit by itself. Says how it ended, as in "exited with status
 * 1". */
const char *worker_stop(struct worker *worker, bool at_once);

/* Moves what can be moved without waiting. False once the worker has hung up. */
bool worker_transfer(struct worker *worker);

/* Takes the next whole reply, for the caller to release. ST_MISS if there is none yet. */
MUST_CHECK status_t worker_reply(struct worker *worker, json_t **reply);
