/* A batch of keys that are being looked up, and the steps that ask the daemon for them. fetch_run.h puts the
 * steps together. */
#pragma once

#include "dataset.h"
#include "decode.h"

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
    bool stay_as_stored; /* the records are checked, but get no value */

    pc_record **records; /* decoded, and NULL except for a hit; NULL with PART_NONE */
    uint8_t *outcomes;
    uint64_t *replaces;  /* NULL, or for each key 0 or the head checksum of a record that was found stale */
    uint64_t generation; /* that all the hits came from; 0 while there are none */
    size_t direct_hits;
    bool no_dataset; /* all are misses, and this thread's message says why */
};

/* Such as dataset_call(). */
typedef status_t call_sender(pc_dataset *dataset, struct call *call);

/* Makes all keys pending. */
void fetch_begin(struct fetch *fetch);
/* Answers all pending keys. */
MUST_CHECK status_t fetch_from_daemon(struct fetch *fetch, call_sender *send);
/* Sends `call`, a GET or an ACQUIRE, with as many pending keys as fit. Busy keys stay pending. */
MUST_CHECK status_t fetch_request(struct fetch *fetch, struct call *call, call_sender *send);
/* For a variant that does not exist. */
MUST_CHECK status_t fetch_miss_all(struct fetch *fetch);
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

/* A fetch with room for its results, for going through many records. Declare it as SCOPED_CHUNK, zeroed. */
struct chunk {
    struct fetch fetch;
    pc_record *records[KEYS_AT_ONCE];
    uint8_t outcomes[KEYS_AT_ONCE];
};

/* Gives its fetch, with all keys pending. The records will stay as they are stored. */
struct fetch *chunk_prepare(struct chunk *chunk, pc_dataset *dataset, const pc_query *queries, size_t count,
                            enum part part);
void chunk_fini(struct chunk *chunk);
#define SCOPED_CHUNK SCOPED(chunk_fini) struct chunk

/* NULL for a key without a good record. */
static inline const struct record *chunk_head(const struct chunk *chunk, size_t index) {
    return chunk->records[index] ? &chunk->records[index]->layout : NULL;
}
