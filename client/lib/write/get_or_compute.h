/* Reads what is there, computes what this thread has the lease for, and waits for the rest. Whatever goes
 * wrong with the cache, the caller gets its values. */
#pragma once

#include "following.h"
#include "record.h"

/* What is asked of a checker. A checker in turn computes the digests of files this way, so it lies above. */
struct checker_hooks {
    /* Whether the record of this query hits. */
    status_t (*prove)(struct checker *checker, pc_dataset *dataset, const struct checked_queries *call,
                      size_t index, const struct record *head, bool *holds);
    /* Before the first lease is asked for, and after the last value was computed. */
    status_t (*prepare)(struct checker *checker, pc_dataset *dataset);
    status_t (*claim)(struct checker *checker, pc_dataset *dataset);
};

/* As checker_get(). Without a checker, every record with the query's source hits. */
MUST_CHECK status_t get_or_compute(struct checker *checker, const struct checker_hooks *hooks,
                                   pc_dataset *dataset, const struct checked_queries *call,
                                   pc_compute compute, pc_record **records);
