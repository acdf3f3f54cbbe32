/* Computes a few records again where a change may not matter. One process on the machine does so at a time,
 * and leaves what it finds in the evidence, so that all others go by it. Nothing is deleted. */
#include <stdlib.h>

#include "check.h"
#include "evidence_store.h"
#include "fetch_run.h"
#include "get_or_compute.h"
#include "json_fields.h"
#include "text.h"

struct trial {
    struct checker *checker;
    pc_dataset *dataset;
    const struct checked_queries *call;
    size_t index;
    const struct record *head;
    bool is_requested;
    bool is_other_code; /* which is on trial, and so is forgiven nothing */
    const char *difference;
};

/* A function that cannot run here, as without its audio, or that is random, can be told no better. */
static status_t compare(struct trial *trial, const pc_record *stored) {
    pc_record *fresh[2] = {0};
    const struct checked_queries *call = trial->call;
    status_t status = call->compute_again(call->context, trial->index, &fresh[0]);
    if (status == ST_OK)
        trial->difference = value_compare(&stored->value, &fresh[0]->value, trial->dataset->tolerance);
    else if (trial->is_other_code)
        trial->difference = "the function fails";
    if (status == ST_OK && trial->difference && !trial->is_other_code &&
        (status = call->compute_again(call->context, trial->index, &fresh[1])) == ST_OK &&
        value_compare(&fresh[0]->value, &fresh[1]->value, NULL))
        trial->difference = NULL;
    pc_record_free(fresh[0]);
    pc_record_free(fresh[1]);
    return status == ST_BAD_VALUE ? ST_OK : status;
}

/* ST_BUSY if the record has been replaced, or is damaged, and so says nothing of the function. */
static status_t run(struct trial *trial) {
    SCOPED_RECORD *stored = NULL;
    uint8_t outcome;
    TRY(fetch_run(&(struct fetch){trial->dataset, &trial->call->queries[trial->index], 1,
                                  .effort = EFFORT_OPTIONAL, .records = &stored, .outcomes = &outcome}));
    return stored && stored->layout.checksum == trial->head->checksum ? compare(trial, stored) : ST_BUSY;
}

/* The evidence has one of these bits for each key that has agreed, so that no key counts twice. */
static uint64_t bit_of(const struct trial *trial) {
    return 1ULL << checksum_64(trial->head->key, 0) % 62;
}

static status_t note_agreement(const struct trial *trial, json_t *evidence, const char *pair) {
    uint64_t keys = field_number(json_object_get(evidence, "checks"), pair) | bit_of(trial);
    TRY(evidence_note(evidence, "checks", pair, json_integer((json_int_t)keys)));
    enum relation relation;
    struct hex maker;
    TRY(evidence_relation(evidence, &trial->checker->function, &relation, &maker));
    return trial->checker->is_chosen && __builtin_popcountll(keys) == SPOT_CHECKS
               ? evidence_note(evidence, "makers", maker.text, json_true())
               : ST_OK;
}

/* A function with a variant to itself leaves it, unless it has started it. In any other variant the records
 * are replaced: those of the one provenance, or after a check on request all, by a new round. */
static status_t note_difference(const struct trial *trial, json_t *evidence, const char *pair) {
    struct checker *checker = trial->checker;
    enum relation relation;
    struct hex maker;
    TRY(evidence_relation(evidence, &checker->function, &relation, &maker));
    bool has_started =
        relation == RELATION_OWN && field_digest(evidence, "foundation") == checker->foundation;
    checker->has_left = checker->is_chosen && (trial->is_requested || !has_started);
    checker->has_told = true;
    cache_log(trial->dataset->cache, "dataset %s: in a spot check of key %s %s, so %s",
              QUOTE_TEXT(trial->dataset->name), QUOTE(trial->head->key), trial->difference,
              checker->has_left ? "another variant takes over" : "such records are computed again");
    if (trial->is_other_code)
        TRY(evidence_expel(evidence, &checker->function));
    if (checker->has_left)
        TRY(evidence_note(evidence, "makers", maker.text, json_false()));
    if (!trial->is_requested)
        return evidence_note(evidence, "checks", pair, json_false());
    checker->checks_made = (uint64_t)process_id() << 32 | UINT32_MAX;
    json_int_t round = (json_int_t)field_number(evidence, "round") + !checker->is_chosen;
    return json_object_set_new(evidence, "round", json_integer(round)) == 0 ? ST_OK : fail_memory();
}

/* What this process has found stays with it, if it cannot be stored. */
static status_t store(const struct trial *trial, json_t *evidence) {
    status_t status = trial->dataset->read_only ? ST_OK : variant_set_evidence(trial->dataset, evidence);
    checker_learn(trial->checker, evidence);
    return status == ST_INTERRUPTED ? status : ST_OK;
}

/* The function may have called itself in a trial, and so have made checks of its own. Someone who may not
 * store has found what the variant's evidence lacks. */
static status_t read_latest(const struct trial *trial, json_t **evidence) {
    json_auto_t *stored = NULL;
    TRY(evidence_read(trial->dataset, &stored));
    process_lock();
    json_auto_t *known = json_incref(trial->checker->evidence);
    process_unlock();
    json_decref(*evidence);
    *evidence = stored ? json_deep_copy(stored) : json_object();
    const char *pair;
    json_t *keys;
    json_object_foreach (json_object_get(known, "checks"), pair, keys) {
        const json_t *theirs = json_object_get(json_object_get(stored, "checks"), pair);
        if (!json_is_false(theirs) &&
            (json_is_false(keys) || (json_integer_value(keys) & ~json_integer_value(theirs))))
            TRY(evidence_note(*evidence, "checks", pair, json_incref(keys)));
    }
    return *evidence ? ST_OK : fail_memory();
}

static status_t find_trust(struct trial *trial, const json_t *evidence, enum trust *trust,
                           struct pair_name *pair) {
    SCOPED_BUFFER room = {0};
    struct provenance provenance;
    *trust = TRUST_PUT;
    if (checker_provenance_of(trial->checker, evidence, trial->head, &room, &provenance, &(struct slice){0}))
        TRY(checker_trust(trial->checker, evidence, &provenance, trust, pair));
    if (*trust != TRUST_UNPROVEN)
        return ST_OK;
    uint64_t code;
    TRY(function_code(&trial->checker->function, provenance.code.name, &code));
    trial->is_other_code = code != provenance.code.digest;
    return ST_OK;
}

static status_t admit_if_waiting(const struct trial *trial, json_t *evidence) {
    enum relation relation;
    TRY(evidence_relation(evidence, &trial->checker->function, &relation, &(struct hex){0}));
    return trial->is_other_code && relation == RELATION_NONE
               ? evidence_admit(evidence, &trial->checker->function)
               : ST_OK;
}

static status_t spot_check(struct trial *trial, bool *holds) {
    struct checker *checker = trial->checker;
    HELD_LOCK *lock = NULL;
    json_auto_t *evidence = NULL;
    enum trust trust;
    struct pair_name pair = {""};
    TRY(evidence_lock(trial->dataset, &lock));
    TRY(read_latest(trial, &evidence));
    TRY(checker_notice_refusal(checker, evidence));
    TRY(find_trust(trial, evidence, &trust, &pair));
    trial->is_requested &= trust == TRUST_OWN || trust == TRUST_OTHER_FUNCTION;
    bool is_due = trust == TRUST_UNPROVEN &&
                  !(field_number(json_object_get(evidence, "checks"), pair.text) & bit_of(trial));
    if (checker->has_left || (!is_due && !trial->is_requested)) {
        checker_learn(checker, evidence);
        *holds = trust != TRUST_NONE;
        return ST_OK;
    }
    if (checker_owes_check(checker))
        checker->checks_made = (uint64_t)process_id() << 32 | (checks_made_here(checker) + 1);
    TRY(run(trial));
    if ((*holds = !trial->difference) && trial->is_requested)
        return ST_OK;
    TRY(read_latest(trial, &evidence));
    TRY(admit_if_waiting(trial, evidence));
    TRY(*holds ? note_agreement(trial, evidence, pair.text) : note_difference(trial, evidence, pair.text));
    return store(trial, evidence);
}

/* As checker_judge(), with the spot check that is due. ST_MISS as for checker_get(). */
static status_t checker_prove(struct checker *checker, pc_dataset *dataset,
                              const struct checked_queries *call, size_t index, const struct record *head,
                              bool *holds) {
    enum verdict verdict;
    TRY(checker_judge(checker, dataset, head, call->rows ? &call->rows[index] : NULL, &verdict));
    struct trial trial = {checker, dataset,
                          call,    index,
                          head,    .is_requested = verdict == VERDICT_HOLDS && checker_owes_check(checker)};
    bool is_due = (verdict == VERDICT_UNPROVEN || trial.is_requested) && call->compute_again;
    *holds = verdict == VERDICT_HOLDS && !is_due;
    /* Trouble in the cache leaves the record unproven, so that it is computed. */
    if (is_due && !dataset->options.draft && !checker->has_left &&
        spot_check(&trial, holds) == ST_INTERRUPTED)
        return ST_INTERRUPTED;
    return checker->has_left ? fail(ST_MISS, "a spot check has found other values") : ST_OK;
}

status_t checker_get(struct checker *checker, pc_dataset *dataset, const struct checked_queries *call,
                     pc_compute compute, pc_record **records) {
    static const struct checker_hooks hooks = {checker_prove, checker_prepare, checker_claim};
    return get_or_compute(checker, &hooks, dataset, call, compute, records);
}

status_t checker_find(struct checker *checker, pc_dataset *dataset, const struct checked_queries *call,
                      bool *found) {
    for (size_t done = 0; done < call->count; done += KEYS_AT_ONCE) {
        size_t count = smaller(call->count - done, KEYS_AT_ONCE);
        SCOPED_CHUNK chunk = {0};
        TRY(fetch_run(chunk_prepare(&chunk, dataset, call->queries + done, count, PART_HEAD)));
        memset(found + done, false, count);
        for (size_t i = 0; i < count; i++)
            if (chunk.records[i])
                TRY(checker_prove(checker, dataset, call, done + i, chunk_head(&chunk, i), &found[done + i]));
    }
    return ST_OK;
}
