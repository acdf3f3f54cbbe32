/* One producer process, and the protocol on its descriptor 3.
 *
 * Each side sends lines of JSON. The worker starts with {"config": ..., "dtype": "int32"} or {"error": ...}.
 * With "compiles": true in that line, the first worker computes a row before the others get any.
 * A request is an object of arguments, such as {"text": "hé"}, and a blank line ends a chunk of them for
 * --exec. Requests are answered in order, each with one of:
 *
 *   {"ids": [...]}     an array of the "dtype" in the first line, perhaps with "unknown" code points and
 *                      sentences of "warnings", on which see builder/row_warnings.h
 *   {"size": N}        followed by N bytes from pc_value_pack(), and of any trace; N alone says the same
 *   {"error": ...}     this row is bad
 *   {"fatal": ...}     the build has to end, perhaps because of the row that is "ahead" by so many
 *
 * At any time it may send {"say": a line for people}, and before it ends itself {"exit_cause": why}.
 * client/builder/freshness/python_worker.h has the requests for a worker that calls Python code. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "text.h"

enum { WORKER_FD = 3 };

struct worker {
    pid_t pid; /* 0 unless it runs */
    int fd;
    bool is_resident; /* once dismissed it stops itself, and its host may wake it for another build */
    struct buffer outgoing;
    struct buffer incoming;
    size_t consumed;    /* of `incoming` */
    size_t moved;       /* the bytes that the last transfer brought */
    json_t *exit_cause; /* NULL unless it has said why it exits */
};

MUST_CHECK status_t worker_start(struct worker *worker, const char *const *argv);

/* Tells it that no more requests will come. */
void worker_dismiss(struct worker *worker);

/* Ends the process, at once or after a moment to exit by itself. Says how it ended, as in "exited with status
 * 1", until this thread's next call. */
const char *worker_stop(struct worker *worker, bool at_once);
/* Says that of a status from waitpid(). */
struct formatted worker_describe_exit(int status);

/* Moves what can be moved without waiting. False once the worker has hung up. */
bool worker_transfer(struct worker *worker);
/* The same, once there is something to move or the time is up. -1 sets no limit. */
bool worker_wait(struct worker *worker, int timeout_ms);
/* Queues a request for the next transfer. */
MUST_CHECK status_t worker_send(struct worker *worker, const json_t *message);

/* Takes the next whole reply, for the caller to release. ST_MISS if there is none yet. `packed`, which
 * may be NULL, gets the bytes that follow it, until the next transfer. */
MUST_CHECK status_t worker_reply(struct worker *worker, json_t **reply, struct slice *packed);

/* Runs a program for one reply, which the caller releases. `request` may be NULL. ST_IO if it ends without
 * one. */
MUST_CHECK status_t worker_ask(const char *const *argv, const json_t *request, json_t **reply);
