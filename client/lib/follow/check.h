/* The check of a record against its trace. */
#pragma once

#include "dataset.h"
#include "evidence.h"
#include "record.h"
#include "upstream.h"

enum verdict {
    VERDICT_STALE,
    VERDICT_HOLDS,
    VERDICT_UNPROVEN, /* it holds if a spot check agrees */
};

enum { SPOT_CHECKS = 3, KNOWN_STAMPS = 16 };

/* A record's stamp is the start of its trace: the foundation and the code that made it. */
struct stamp {
    struct trace_entry foundation, code;
};

struct checker {
    struct function function;
    struct origin origin;
    uint64_t foundation;
    bool is_chosen;
    size_t requested;
    upstream_list upstreams;

    json_t *evidence;       /* under the process lock, and never changed; NULL until it is read */
    _Atomic uint64_t round; /* the evidence's */
    _Atomic uint64_t known[KNOWN_STAMPS]; /* digests of stamps, with what the evidence says of each */
    _Atomic uint64_t checks_made;         /* of those that were requested, and in which process */
    _Atomic bool has_told, has_claimed, has_left;
};

/* What a stamp comes to. */
enum credit {
    CREDIT_NONE = 1,
    CREDIT_UNPROVEN,
    CREDIT_OWN,
    CREDIT_OTHER_FUNCTION,
    CREDIT_PUT, /* there is no stamp */
};

/* The spot checks between a stamp and the function have this name in the evidence's "checks". */
struct pair_name {
    char text[34];
};

MUST_CHECK status_t checker_credit(const struct checker *checker, const json_t *evidence,
                                   const struct stamp *stamp, enum credit *credit, struct pair_name *pair);
/* For a record without a trace this is the function's "untraced", or else the evidence's "trace",
 * in `room`. False if there is none. */
bool checker_stamp_of(const struct checker *checker, const json_t *evidence, const struct record *head,
                      struct buffer *room, struct stamp *stamp, struct slice *inputs);
/* Makes this the evidence by which it judges. */
void checker_learn(struct checker *checker, json_t *evidence);
/* Sets `has_left` if another process has found that this function needs another variant. */
MUST_CHECK status_t checker_notice_refusal(struct checker *checker, const json_t *evidence);

/* `row` may be NULL. Only an interruption is a failure: what cannot be checked now is stale. */
MUST_CHECK status_t checker_judge(struct checker *checker, pc_dataset *dataset, const struct record *head,
                                  const uint64_t *row, enum verdict *verdict);
/* As checker_judge(), with the spot check that is due. ST_MISS as for checker_get(). */
MUST_CHECK status_t checker_prove(struct checker *checker, pc_dataset *dataset,
                                  const struct checked_queries *call, size_t index, const struct record *head,
                                  bool *holds);
/* Reads the evidence, if it has not yet. Only an interruption is a failure. */
MUST_CHECK status_t checker_prepare(struct checker *checker, pc_dataset *dataset);
/* Whether this process has yet to make a check that was requested. */
bool checker_owes_check(const struct checker *checker);

/* For checker_watch_batches(); true for a handle without a checker. A reader's thread judges by what the
 * checker knows already, without `may_learn`. */
bool checker_admits(pc_dataset *dataset, const struct record *head, bool may_learn);
