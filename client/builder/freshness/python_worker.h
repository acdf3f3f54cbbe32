/* The requests for a worker that calls Python code. It follows what its function depends on, so it chooses
 * the variant, and gives each value with its trace. phonocache/_channel.py has each message's fields.
 *
 * The worker gets the producer's `setup` before it introduces itself, and then these:
 *
 *   "bind"       The first row's columns. The reply has each parameter's column, or why they are "unfit".
 *   "choose"     A sample of rows. In the reply, "function" is as the facts of a `struct function`, and
 *                "origin" and "environment" have the rest of those, in hex. "row" is the digest of every
 *                record's TRACE_ROW, and "checks" is how many unchanged rows the user has asked to compute
 *                again. "definitions" has the user's files that the function reaches, each as {"path" in hex,
 *                "digest", "kind" of its note}, and for Python source "names".
 *   "code_for"   A name in a trace. The reply's "code" is null if it is another function's.
 *   "compute"    Rows, each of which gets a reply as in worker.h. It may have a "refusal" of the function in
 *                place of a value, or with one the "batching" and the "finding" of padding.h. Without a
 *                "variant" the values are only looked at.
 *   "retract"    A worker that stores by itself drops what it has stored.
 *
 * A row is [key, source, request...]. The request is an object of arguments, and then the path and the digest
 * of each file that the source stands for. A host may give the row's place in a file of its own instead. */
#pragma once

#include "build_state.h"
#include "worker_pool.h"

/* Call after build_read(). Opens the variant, and gives the build its checker. `replaced` is the status of
 * the variant that a rebuild was asked for, or NULL. */
MUST_CHECK status_t python_choose_variant(struct build *build, const json_t *replaced);
/* Appends the request line for a batch, for one row, or for a Python function's chunk of rows. */
MUST_CHECK status_t build_append_request(struct build *build, const struct task *tasks, size_t count,
                                         bool will_store, struct buffer *out);
