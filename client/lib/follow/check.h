/* The check of a record against its trace. */
#pragma once

#include "dataset.h"
#include "evidence.h"
#include "record.h"

enum verdict {
    VERDICT_STALE,
    VERDICT_HOLDS,
    VERDICT_UNPROVEN, /* it holds if a spot check agrees */
};

enum { SPOT_CHECKS = 3, KNOWN_PROVENANCES = 16 };

/* A record's provenance is the start of its trace: the foundation and the code that made it. */
struct provenance {
    struct trace_entry foundation, code;
};

struct checker {
    struct function function;
    struct origin origin;
    uint64_t foundation;
    bool is_chosen;
    size_t requested;
    owned_list upstreams;

    json_t *evidence;       /* under the process lock, and never changed; NULL until it is read */
    _Atomic uint64_t round; /* the evidence's */
    _Atomic uint64_t known[KNOWN_PROVENANCES]; /* their digests, each with its trust */
    _Atomic uint64_t checks_made;              /* of those that were requested, and in which process */
    _Atomic bool has_told, has_claimed, has_left;
};

/* How far a record of some provenance can be trusted. */
enum trust {
    TRUST_NONE = 1,
    TRUST_UNPROVEN,
    TRUST_OWN,
    TRUST_OTHER_FUNCTION,
    TRUST_PUT, /* there is no provenance */
};

/* The spot checks between a provenance and the function have this name in the evidence's "checks". */
struct pair_name {
    char text[34];
};

MUST_CHECK status_t checker_trust(const struct checker *checker, const json_t *evidence,
                                  const struct provenance *provenance, enum trust *trust,
                                  struct pair_name *pair);
/* For a record without a trace this is the function's "untraced", or else the evidence's "trace",
 * in `room`. False if there is none. */
bool checker_provenance_of(const struct checker *checker, const json_t *evidence, const struct record *head,
                           struct buffer *room, struct provenance *provenance, struct slice *inputs);
/* Makes this the evidence by which it judges. */
void checker_learn(struct checker *checker, json_t *evidence);
/* Sets `has_left` if another process has found that this function needs another variant. */
MUST_CHECK status_t checker_notice_refusal(struct checker *checker, const json_t *evidence);

/* `row` may be NULL. Only an interruption is a failure: what cannot be checked now is stale. */
MUST_CHECK status_t checker_judge(struct checker *checker, pc_dataset *dataset, const struct record *head,
                                  const uint64_t *row, enum verdict *verdict);
/* Reads the evidence, if it has not yet. Only an interruption is a failure. */
MUST_CHECK status_t checker_prepare(struct checker *checker, pc_dataset *dataset);

/* For checker_watch_batches(); true for a handle without a checker. A reader's thread judges by what the
 * checker knows already, without `may_learn`. */
bool checker_admits(pc_dataset *dataset, const struct record *head, bool may_learn);

/* How many of the checks that were requested this process has made. */
static inline uint64_t checks_made_here(const struct checker *checker) {
    uint64_t made = checker->checks_made;
    return made >> 32 == (uint32_t)process_id() ? (uint32_t)made : 0;
}

static inline bool checker_owes_check(const struct checker *checker) {
    return checker->requested && checks_made_here(checker) < checker->requested;
}
