/* Fetches a batch of records: directly where it can, and through the socket for the rest. */
#pragma once

#include "dataset.h"
#include "sharing.h"

/* Outcomes that are not on the wire. */
enum { OUTCOME_COMPUTED = 0xfe, OUTCOME_PENDING = 0xff };

static inline bool outcome_is_miss(uint8_t outcome) {
    return outcome == OUTCOME_MISS || outcome == OUTCOME_STALE || outcome == OUTCOME_CORRUPT;
}

struct fetch {
    pc_dataset *dataset;
    const pc_query *queries;
    size_t count;
    enum part part;
    struct slice blocks;
    enum effort effort;
    bool is_plain;       /* it is for a reader who cannot compute, so a stale record fails it */
    bool stay_as_stored; /* the records are checked, but get no value */

    pc_record **records; /* decoded, and NULL except for a hit; NULL with PART_NONE */
    uint8_t *outcomes;
    uint64_t *replaces;  /* NULL, or for each key 0 or the head checksum of a record that was found stale */
    uint64_t generation; /* that all the hits came from; 0 while there are none */
    size_t direct_hits;
    bool no_dataset; /* all are misses, and this thread's message says why */
};

/* Fills `records` and `outcomes`. On failure no record is left. */
MUST_CHECK status_t fetch_run(struct fetch *fetch);

/* One decoded record without a system call, or NULL, which says nothing of the key. It counts no hit. */
pc_record *fetch_copy(pc_dataset *dataset, pc_query query);

/* The steps of fetch_run(). Each but the first and the last answers keys that are still pending. */
void fetch_begin(struct fetch *fetch);
MUST_CHECK status_t fetch_directly(struct fetch *fetch);
MUST_CHECK status_t fetch_from_daemon(struct fetch *fetch);
/* Sends `call`, a GET or an ACQUIRE, with as many keys as fit. Busy keys stay pending. */
MUST_CHECK status_t fetch_request(struct fetch *fetch, struct call *call);
/* For a handle that has its link, once no key is pending. */
MUST_CHECK status_t fetch_with_remote(struct fetch *fetch);
/* Takes over the record, also on failure. One that cannot be decoded is corrupt, as if it had failed its
 * checksum. */
MUST_CHECK status_t fetch_accept(struct fetch *fetch, size_t index, pc_record *record);
/* Counts the direct hits, or after a failure frees the records. */
void fetch_end(struct fetch *fetch, status_t status);

static inline bool fetch_has_pending(const struct fetch *fetch) {
    return fetch->direct_hits < fetch->count && memchr(fetch->outcomes, OUTCOME_PENDING, fetch->count);
}

MUST_CHECK status_t fetch_check_keys(const struct fetch *fetch);

/* ST_OK for a hit; else ST_MISS or ST_CORRUPT, with a message that names the key. */
status_t fetch_explain(const struct fetch *fetch, size_t index);
