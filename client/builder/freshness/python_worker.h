/* The requests for a worker that calls Python code. It follows what its function depends on, so
 * it chooses the variant, and gives each value with its trace.
 *
 * phonocache/_channel.py has a type for each message. Before it introduces itself it gets the producer's
 * `setup`. A row is [key, source, request...]. The request is an object of arguments, and then the path and
 * the digest of each file that the source stands for. A host may give the row's place in a file of its own
 * instead, as an array.
 *
 * - {"bind": [the first row's columns]} gets {"bindings"} with each parameter's column, or {"unfit": why}.
 * - {"choose": [rows as texts], "name", "config", "replaces", "allow_padding"} gets {"config", "function",
 * "origin", "environment", "row", "checks", "variant", "definitions"}. "function" is as the facts of a
 * `struct function`, and the next two have the rest of those, in hex. "row" is the digest of every record's
 *   TRACE_ROW, and "checks" is how many unchanged rows the user has asked to compute again. "variant" only
 * goes back to the workers. "definitions" has the user's files that the function reaches, each as {"path" in
 *   hex, "digest", "kind" of its note}, and for Python source "names".
 * - {"code_for": name} gets {"code"}, which is null for another function's name.
 * - {"compute": [rows], "variant"} gets a reply for each, as in worker.h. Without a variant the values are
 * only looked at, and a batched function gets "checked": the "address" of their records, and a "batch_size".
 * A reply may have a "refusal" of the function in place of a value, or with one the "batching" and the
 * "finding" of padding.h.
 * - {"retract"} makes a worker that stores by itself drop what it has stored, and gets {}. */
#pragma once

#include "build.h"
#include "worker_pool.h"

/* Call after build_read(). Opens the variant, and gives the build its checker. `replaced` is the status of
 * the variant that a rebuild was asked for, or NULL. */
MUST_CHECK status_t python_choose_variant(struct build *build, const json_t *replaced);
/* Appends the request line for a batch, for one row, or for a Python function's chunk of rows. */
MUST_CHECK status_t python_append_request(struct build *build, const struct task *tasks, size_t count,
                                          bool will_store, struct buffer *out);
