/* Keeps computed records current, for this project's own programs. This header is not installed.
 *
 * One rule holds: a record hits if its source matches and its trace holds. The trace alone decides that. A
 * variant's evidence says which function the variant is for, and what spot checks have found.
 * docs/internals/storage.md has both formats. */
#pragma once

#include <jansson.h>

#include "bytes.h"
#include "files.h"
#include "phonocache.h"
#include "trace.h"

/* ---- Records ---- */

struct slice trace_of(const pc_record *record);
uint64_t value_digest_of(const pc_record *record);
/* As pc_entry_pack(), pc_batch_add() and pc_results_set(), with a trace. */
MUST_CHECK status_t entry_pack_traced(pc_query query, struct slice trace, const pc_value *value, void **bytes,
                                      size_t *size);
MUST_CHECK status_t batch_add_traced(pc_batch *batch, pc_query query, struct slice trace,
                                     const pc_value *value);
MUST_CHECK status_t results_set_traced(pc_results *results, size_t index, struct slice trace,
                                       const pc_value *value, unsigned flags);

/* As pc_value_unpack() for the start of the bytes, which the record goes on to use. Free it also on failure.
 */
MUST_CHECK status_t value_borrow(struct slice bytes, pc_record **record, struct slice *rest);

/* As pc_batch_commit(), but it returns while the records are on their way. A later call of either gives
 * their failure, and pc_batch_commit() waits for all. */
MUST_CHECK status_t batch_send(pc_batch *batch);

/* Until it is called with NULL, the digests of the small files that this thread reads are remembered
 * together, in place of a request for each. */
void file_sources_hold(pc_cache *cache);
/* Stores those that are held, which are otherwise forgotten. */
MUST_CHECK status_t file_sources_store(void);

/* Forgets the results that have yet to be sent to the daemon. */
void results_discard(pc_results *results);

/* NULL if a value that was computed again agrees with the stored one, and else how they differ. Floats may be
 * off by rounding, beyond the `tolerance` to which arrays were rounded: by 1e-4 in relative L2 distance, and
 * each row, column or channel by 1e-3 of its own size. All else has to be equal, except the order of a dict.
 */
const char *value_compare(const pc_value *stored, const pc_value *fresh, const json_t *tolerance);
/* As in tolerance.h. NULL until the handle is attached. */
const json_t *tolerance_of(const pc_dataset *dataset);

/* ---- Inputs ---- */

/* Where the names of inputs lead. */
struct origin {
    pc_cache *cache;
    const char *project;       /* with a slash at its end; it stands in for the NUL that may start a path */
    const char *directory;     /* the same, for a relative path; "" for this process's own */
    const json_t *environment; /* NULL for this process's own */
};

/* ST_MISS if no file can have this name. */
MUST_CHECK status_t input_locate(const struct origin *origin, struct slice name, struct path *path);
/* The digest of a file, a folder, a link, a variable or a program as it is now. ST_MISS for one that is gone,
 * and so cannot be checked. */
MUST_CHECK status_t input_digest(const struct origin *origin, unsigned kind, struct slice name,
                                 uint64_t *digest);

struct record;
/* `head` is NULL for a key without a record. Both calls give ST_NO_DATASET if the variant does not exist. */
typedef status_t head_visitor(void *context, size_t index, const struct record *head);
MUST_CHECK status_t dataset_visit_heads(pc_dataset *dataset, const pc_query *queries, size_t count,
                                        head_visitor *visit, void *context);
MUST_CHECK status_t dataset_visit_keys(pc_dataset *dataset, const pc_key_list *keys, head_visitor *visit,
                                       void *context);

/* The digest of each key's value, or 0 for a key without a record. ST_NO_DATASET, with all 0, if the variant
 * does not exist. */
MUST_CHECK status_t dataset_value_digests(pc_dataset *dataset, const pc_query *queries, size_t count,
                                          uint64_t *digests);
/* Of all keys and values, and of which builds hold them. The handle keeps it until a record changes.
 * ST_NO_DATASET as above. */
MUST_CHECK status_t dataset_digest(pc_dataset *dataset, uint64_t *digest);
/* Adds the key of each record whose trace has an entry of this kind, and appends that entry's digest. */
MUST_CHECK status_t dataset_find_entries(pc_dataset *dataset, enum trace_kind kind, pc_key_list *keys,
                                         struct buffer *digests);

/* ---- Variants ---- */

/* How a build makes a function's batches. The name in a record's TRACE_CODE ends with "|" and that digit,
 * unless its row went alone. It hits only if that is at least the "batching" in the function's facts. */
enum batching {
    BATCHING_UNCHECKED,
    BATCHING_PADDED, /* a sample has shown that this does no harm */
    BATCHING_EQUAL,  /* rows of equal shapes */
    BATCHING_ALONE,
};

/* What computes the values, as it is now. */
struct function {
    /* {"code_name", "code", "foundation", "labels"}, as in evidence, and "chosen" if the function has a
     * variant to itself. Beside those, "project", "directory" and "environment" may say what its origin is,
     * and "untraced" takes the place of the evidence's "trace".
     */
    json_t *facts;
    /* Its digest for a TRACE_CODE entry with another name than "code_name". ST_MISS if the name is another
     * function's, whose records hit. May be NULL, and then no such record hits. */
    status_t (*code_for)(void *context, struct slice name, uint64_t *digest);
    void *context;
};

/* As variants_describe(), with those of the remote. Each has a "config", and the "evidence" that counts. */
MUST_CHECK status_t variants_list(pc_cache *cache, const char *name, bool persists, json_t **entries);

/* Gives the config of the variant that serves the function, for the caller to free. If there is none it
 * starts one, with the config and options of `natural` unless other code has that. Without `may_start` it
 * gives ST_MISS, and the config that it would take. */
MUST_CHECK status_t variants_choose(const pc_dataset *natural, const struct function *function,
                                    bool may_start, char **config);

/* For the caller to release; NULL if the variant has none. */
MUST_CHECK status_t evidence_read(pc_dataset *dataset, json_t **evidence);
/* Sets these fields of it, one process at a time. */
MUST_CHECK status_t evidence_amend(pc_dataset *dataset, const json_t *fields);
/* That of a variant whose records this function has all made. NULL without memory. */
json_t *evidence_new(const struct function *function);
/* Lets the variant serve the code that `newer` is the evidence of, or with NULL the next that differs, if a
 * spot check agrees. */
MUST_CHECK status_t evidence_accept(pc_dataset *dataset, const json_t *newer);

/* ---- The check ---- */

/* Holds the records of one variant against one function. Any thread may use it, also after a fork. */
struct checker;

/* `requested` is how many of the first hits to compute again in each process. */
MUST_CHECK status_t checker_new(pc_cache *cache, const struct function *function, size_t requested,
                                struct checker **checker);
void checker_free(struct checker *checker);

/* One call's queries. A TRACE_ROW entry stands for what a value depends on beside its source. */
struct checked_queries {
    const pc_query *queries;
    size_t count;
    const uint64_t *rows; /* for each query a digest, or 0 for none; NULL leaves rows unchecked */
    /* For a spot check: gives that query's value, and stores nothing. ST_BAD_VALUE if the function fails. */
    status_t (*compute_again)(void *context, size_t index, pc_record **value);
    void *context;
};

/* The record, if it can be seen to hold without a system call. */
pc_record *checker_peek(struct checker *checker, pc_dataset *dataset, pc_query query, uint64_t row);
/* Gives all the records or none: all, if they can be read directly and hold without a spot check. */
bool checker_read(struct checker *checker, pc_dataset *dataset, const struct checked_queries *call,
                  pc_record **records);

/* As pc_get_or_compute_many() and pc_contains(), for records that hold. Each gives ST_MISS if a spot check
 * has found that the function needs another variant, which variants_choose() then gives. */
MUST_CHECK status_t checker_get(struct checker *checker, pc_dataset *dataset,
                                const struct checked_queries *call, pc_compute compute, pc_record **records);
MUST_CHECK status_t checker_find(struct checker *checker, pc_dataset *dataset,
                                 const struct checked_queries *call, bool *found);

/* Appends the whole trace of a new record. `inputs` may start with a TRACE_CODE entry, in place of the
 * function's usual one. */
MUST_CHECK status_t checker_trace(struct checker *checker, pc_dataset *dataset, struct slice inputs,
                                  uint64_t row, struct buffer *trace);

/* Tells a variant that the user has named whose records it now gets, for `accept` and for the messages.
 * checker_get() does that itself. */
MUST_CHECK status_t checker_claim(struct checker *checker, pc_dataset *dataset);

struct keyed_row {
    uint64_t key, row; /* the first is checksum_64() of the key, with the seed 0 */
};

/* Makes a pc_reader and pc_field_survey() take the handle's stale records for missing. The checker and the
 * rows, which are sorted by key, have to outlast the handle. */
void checker_watch_batches(struct checker *checker, pc_dataset *dataset, const struct keyed_row *rows,
                           size_t count);
