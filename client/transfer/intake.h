/* The sink of an import: it stores what is new or different, names what is bad, and counts. Since a record
 * that is there already is compared and not written, an import that is run again resumes, and misses no
 * change. */
#pragma once

#include "formats.h"
#include "phonocache.h"
#include "reporter.h"
#include "seen_keys.h"
#include "text.h"

struct intake_counts {
    uint64_t stored, unchanged, repeated, skipped;
};

struct intake {
    struct sink sink;
    pc_dataset *dataset;
    pc_batch *batch; /* may be NULL */
    bool discards;   /* records are checked, and then dropped */
    bool compares;
    struct buffer waiting, places;       /* entries to be compared, and where each came from */
    size_t waiting_count, waiting_bytes; /* once they are decoded */
    bool keys_are_distinct;              /* the caller's promise, which spares remembering them */
    struct seen_keys seen;
    struct intake_counts counts;
    bool failed; /* in storing, which ends the import, as a bad file does not */
    struct progress progress;
};

/* With `check_only` the daemon is not needed. Call intake_fini() even if this fails.
 */
MUST_CHECK status_t intake_init(struct intake *intake, pc_dataset *dataset, bool check_only,
                                const struct reporter *reporter);
/* For a reader that has entries, as pc_entry_pack() gives them. */
MUST_CHECK status_t intake_add_entry(struct intake *intake, const char *place, struct slice entry);
/* Returns once all that was added is stored. */
MUST_CHECK status_t intake_flush(struct intake *intake);
void intake_fini(struct intake *intake);

/* A line for people. `dataset` is NULL after a mere check. */
struct formatted intake_summary(const struct intake_counts *counts, const pc_dataset *dataset);
