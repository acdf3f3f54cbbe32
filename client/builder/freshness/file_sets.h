/* The files behind the records of --exec, --espeak and --ipa, as the code of a `struct function`.
 *
 * Thousands of records share those files, so a trace does not list them. A set of files is an object from
 * label to digest, and the evidence keeps each under "sets", by a digest of its own: its ID. The name of a
 * record's TRACE_CODE is up to three IDs in a row:
 *
 * 1. the files that are known before anything runs, as in uses.h
 * 2. those that the command read in the build's first run, each digest after a `read_kind`
 * 3. those that the record's own run read besides
 *
 * The entry's digest covers the producer's config, the name, and how the files now differ from those sets.
 * One more set, under the first two IDs together, has the files that turned out to be the command's output.
 */
#pragma once

#include <jansson.h>
#include <sys/stat.h>
#include <time.h>

#include "uses.h"

/* The foundation of a record without a trace, which therefore needs a spot check. */
enum { FOUNDATION_UNKNOWN = 1, FOUNDATION_TRACED };
enum { SET_ID_SIZE = 16, OWN_NAME_SIZE = 2 * SET_ID_SIZE };

/* Starts zeroed but for `began`, and stays so for a producer that calls Python code. */
struct file_sets {
    struct timespec began; /* the build, before it looked at any file */
    const struct producer *producer;
    const json_t *recipe;
    const struct uses *uses;
    json_t *known;               /* the sets of all variants of the name */
    json_t *used;                /* those that this build has made, or found to hold */
    json_t *digests;             /* of each file, when this build first looked at it */
    json_t *runs;                /* the name for each run of the command */
    json_t *written;             /* the labels that the command has written in this build */
    json_t *gone;                /* those whose absence was forgiven */
    char own[OWN_NAME_SIZE + 1]; /* the first ID, and after a run the second */
    uint64_t config;
    size_t unstored, size; /* how many sets the evidence lacks, and the bytes of all its sets */
    bool needs_all;        /* a file that is gone is a change */
    bool is_for_draft;     /* the records go into a rebuild's draft */
};

/* Whether `own` has its second ID. */
static inline bool sets_know_first_run(const struct file_sets *sets) {
    return sets->own[SET_ID_SIZE] != '\0';
}

MUST_CHECK status_t sets_init(struct file_sets *sets, const struct producer *producer, const json_t *recipe,
                              const struct uses *uses);
void sets_fini(struct file_sets *sets);
/* Adds the sets of this evidence, which may be NULL, to the known. */
void sets_learn(struct file_sets *sets, const json_t *evidence);

/* The `code_for` of a build. */
MUST_CHECK status_t sets_code(void *sets, struct slice name, uint64_t *digest);
/* The files of that name that are no output, each with the digest that it had. NULL for an unknown name. */
json_t *sets_labels(const struct file_sets *sets, struct slice name);
/* Those that differ now, each with its digest or null. */
json_t *sets_changes(struct file_sets *sets, struct slice name);
/* Whether an --exec command has this path in its text, and there is no such file. */
bool sets_is_named_but_gone(const struct file_sets *sets, const char *label);
/* The evidence of a variant that has only this build's records. */
json_t *sets_evidence(const struct file_sets *sets);
/* Gives it a trace for records that have none. `row` may be 0. */
void sets_give_default_trace(json_t *evidence, uint64_t row);

/* Call for each reply of a worker. `trace`, which may be NULL, gets the TRACE_CODE entry of its record. */
MUST_CHECK status_t sets_take(struct file_sets *sets, const json_t *reply, struct buffer *trace);
/* Makes a label an output of this build's command. */
void sets_add_output(struct file_sets *sets, const char *label);
/* The files that were edited since this build looked at them, each with what it is now. */
MUST_CHECK status_t sets_find_edits(struct file_sets *sets, json_t **edits);

/* As the label of a file has it, or 0. */
struct stat sets_stat(const char *label);
