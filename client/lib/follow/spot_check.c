/* Computes a few records again where a change may not matter. One process on the machine does so at a time,
 * and leaves what it finds in the evidence, so that all others go by it. Nothing is deleted. */
#include <stdlib.h>

#include "check.h"
#include "decode.h"
#include "fetch.h"
#include "json_fields.h"
#include "text.h"

enum { KEYS_AT_ONCE = 512 };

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

static uint64_t checks_made_here(const struct checker *checker) {
    uint64_t made = checker->checks_made;
    return made >> 32 == (uint32_t)process_id() ? (uint32_t)made : 0;
}

bool checker_owes_check(const struct checker *checker) {
    return checker->requested && checks_made_here(checker) < checker->requested;
}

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
    pc_record *stored;
    uint8_t outcome;
    TRY(fetch_run(&(struct fetch){trial->dataset, &trial->call->queries[trial->index], 1,
                                  .effort = EFFORT_OPTIONAL, .records = &stored, .outcomes = &outcome}));
    status_t status =
        stored && stored->layout.checksum == trial->head->checksum ? compare(trial, stored) : ST_BUSY;
    pc_record_free(stored);
    return status;
}

/* The evidence has one of these bits for each key that has agreed, so that no key counts twice. */
static uint64_t bit_of(const struct trial *trial) {
    return 1ULL << checksum_64(trial->head->key, 0) % 62;
}

static status_t note_agreement(const struct trial *trial, json_t *evidence, const char *pair) {
    uint64_t keys = field_number(json_object_get(evidence, "checks"), pair) | bit_of(trial);
    TRY(evidence_note(evidence, "checks", pair, json_integer((json_int_t)keys)));
    enum standing standing;
    struct hex maker;
    TRY(evidence_standing(evidence, &trial->checker->function, &standing, &maker));
    return trial->checker->is_chosen && __builtin_popcountll(keys) == SPOT_CHECKS
               ? evidence_note(evidence, "makers", maker.text, json_true())
               : ST_OK;
}

/* A function with a variant to itself leaves it, unless it has started it. In any other variant the records
 * are replaced: those of the one stamp, or after a check on request all, by a new round. */
static status_t note_difference(const struct trial *trial, json_t *evidence, const char *pair) {
    struct checker *checker = trial->checker;
    enum standing standing;
    struct hex maker;
    TRY(evidence_standing(evidence, &checker->function, &standing, &maker));
    bool has_started =
        standing == STANDING_OWN && field_digest(evidence, "foundation") == checker->foundation;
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

static status_t find_credit(struct trial *trial, const json_t *evidence, enum credit *credit,
                            struct pair_name *pair) {
    struct buffer room = {0};
    struct stamp stamp;
    uint64_t code = 0;
    *credit = CREDIT_PUT;
    status_t status =
        checker_stamp_of(trial->checker, evidence, trial->head, &room, &stamp, &(struct slice){0})
            ? checker_credit(trial->checker, evidence, &stamp, credit, pair)
            : ST_OK;
    if (status == ST_OK && *credit == CREDIT_UNPROVEN)
        status = function_code(&trial->checker->function, stamp.code.name, &code);
    trial->is_other_code = *credit == CREDIT_UNPROVEN && code != stamp.code.digest;
    buffer_fini(&room);
    return status;
}

static status_t admit_if_waiting(const struct trial *trial, json_t *evidence) {
    enum standing standing;
    TRY(evidence_standing(evidence, &trial->checker->function, &standing, &(struct hex){0}));
    return trial->is_other_code && standing == STANDING_NONE
               ? evidence_admit(evidence, &trial->checker->function)
               : ST_OK;
}

static status_t spot_check(struct trial *trial, bool *holds) {
    struct checker *checker = trial->checker;
    HELD_LOCK *lock = NULL;
    json_auto_t *evidence = NULL;
    enum credit credit;
    struct pair_name pair = {""};
    TRY(evidence_lock(trial->dataset->cache, trial->dataset->name, &trial->dataset->options, &lock));
    TRY(read_latest(trial, &evidence));
    TRY(checker_notice_refusal(checker, evidence));
    TRY(find_credit(trial, evidence, &credit, &pair));
    trial->is_requested &= credit == CREDIT_OWN || credit == CREDIT_OTHER_FUNCTION;
    bool is_due = credit == CREDIT_UNPROVEN &&
                  !(field_number(json_object_get(evidence, "checks"), pair.text) & bit_of(trial));
    if (checker->has_left || (!is_due && !trial->is_requested)) {
        checker_learn(checker, evidence);
        *holds = credit != CREDIT_NONE;
        return ST_OK;
    }
    if (checker_owes_check(checker))
        checker->checks_made = (uint64_t)process_id() << 32 | (checks_made_here(checker) + 1);
    TRY(run(trial));
    if ((*holds = !trial->difference) && trial->is_requested)
        return ST_OK;
    TRY(read_latest(trial, &evidence));
    TRY(admit_if_waiting(trial, evidence));
    TRY((*holds ? note_agreement : note_difference)(trial, evidence, pair.text));
    return store(trial, evidence);
}

status_t checker_prove(struct checker *checker, pc_dataset *dataset, const struct checked_queries *call,
                       size_t index, const struct record *head, bool *holds) {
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

static status_t find_some(struct checker *checker, pc_dataset *dataset, const struct checked_queries *call,
                          size_t first, bool *found) {
    pc_record *heads[KEYS_AT_ONCE];
    uint8_t outcomes[KEYS_AT_ONCE];
    size_t count = smaller(call->count - first, KEYS_AT_ONCE);
    TRY(fetch_run(&(struct fetch){dataset, call->queries + first, count, PART_HEAD, .stay_as_stored = true,
                                  .records = heads, .outcomes = outcomes}));
    status_t status = ST_OK;
    for (size_t i = 0; i < count; i++) {
        found[first + i] = false;
        if (status == ST_OK && heads[i])
            status = checker_prove(checker, dataset, call, first + i, &heads[i]->layout, &found[first + i]);
        pc_record_free(heads[i]);
    }
    return status;
}

status_t checker_find(struct checker *checker, pc_dataset *dataset, const struct checked_queries *call,
                      bool *found) {
    for (size_t done = 0; done < call->count; done += KEYS_AT_ONCE)
        TRY(find_some(checker, dataset, call, done, found));
    return ST_OK;
}
