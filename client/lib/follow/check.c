#include "check.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "config_diff.h"
#include "fetch_run.h"
#include "freshness.h"
#include "json_fields.h"
#include "text.h"
#include "upstream.h"
#include "variants.h"

enum { TRUST_MASK = 7 };

status_t checker_new(pc_cache *cache, const struct function *function, size_t requested,
                     struct checker **checker) {
    if (!(*checker = calloc(1, sizeof **checker)))
        return fail_memory();
    json_t *facts = json_incref(function->facts);
    (*checker)->function = *function;
    (*checker)->origin = (struct origin){cache, field_text(facts, "project"), field_text(facts, "directory"),
                                         json_object_get(facts, "environment")};
    (*checker)->foundation = field_digest(facts, "foundation");
    (*checker)->is_chosen = json_is_true(json_object_get(facts, "chosen"));
    (*checker)->requested = requested;
    return ST_OK;
}

void checker_free(struct checker *checker) {
    if (!checker)
        return;
    owned_free_all(&checker->upstreams);
    json_decref(checker->function.facts);
    json_decref(checker->evidence);
    free(checker);
}

/* ---- The evidence ---- */

void checker_learn(struct checker *checker, json_t *evidence) {
    process_lock();
    json_t *old = checker->evidence;
    checker->evidence = json_incref(evidence);
    checker->round = field_number(evidence, "round");
    for (size_t i = 0; i < KNOWN_PROVENANCES; i++)
        checker->known[i] = 0;
    process_unlock();
    json_decref(old);
}

status_t checker_notice_refusal(struct checker *checker, const json_t *evidence) {
    enum relation relation;
    struct hex maker;
    TRY(evidence_relation(evidence, &checker->function, &relation, &maker));
    checker->has_left =
        checker->is_chosen && json_is_false(json_object_get(json_object_get(evidence, "makers"), maker.text));
    return ST_OK;
}

/* A draft's records are all new, so nothing speaks for them but their traces. */
static status_t recall_evidence(struct checker *checker, pc_dataset *dataset, json_t **evidence) {
    process_lock();
    *evidence = json_incref(checker->evidence);
    process_unlock();
    if (*evidence)
        return ST_OK;
    status_t status = dataset->options.draft ? ST_OK : evidence_read(dataset, evidence);
    TRY(status == ST_NO_DATASET ? ST_OK : status);
    if (!*evidence && !(*evidence = json_object()))
        return fail_memory();
    checker_learn(checker, *evidence);
    return checker->is_chosen ? checker_notice_refusal(checker, *evidence) : ST_OK;
}

/* ---- Provenance ---- */

static bool take_provenance(struct slice *trace, struct provenance *provenance) {
    struct slice rest = *trace;
    if (!trace_next(&rest, &provenance->foundation) || provenance->foundation.kind != TRACE_FOUNDATION ||
        !trace_next(&rest, &provenance->code) || provenance->code.kind != TRACE_CODE)
        return false;
    *trace = rest;
    return true;
}

bool checker_provenance_of(const struct checker *checker, const json_t *evidence, const struct record *head,
                           struct buffer *room, struct provenance *provenance, struct slice *inputs) {
    *inputs = head->trace;
    if (take_provenance(inputs, provenance))
        return true;
    const json_t *facts = checker->function.facts;
    const char *own = field_text(facts, "untraced");
    buffer_append_from_hex(room, own[0] ? own : field_text(evidence, "trace"));
    if (room->size)
        *inputs = buffer_slice(room);
    return take_provenance(inputs, provenance);
}

static struct pair_name name_pair(const struct provenance *provenance, uint64_t code, uint64_t foundation) {
    uint64_t theirs =
        checksum_64(slice_of(&provenance->code.digest, sizeof code), provenance->foundation.digest);
    uint64_t ours = checksum_64(slice_of(&code, sizeof code), foundation);
    struct pair_name pair;
    snprintf(pair.text, sizeof pair.text, "%s %s", hex_of(smaller(theirs, ours)).text,
             hex_of(larger(theirs, ours)).text);
    return pair;
}

static uint64_t batching_of(struct slice name) {
    size_t bars = 0;
    for (size_t i = 0; i < name.size; i++)
        bars += name.data[i] == '|';
    return bars == 3 ? (uint64_t)(name.data[name.size - 1] - '0') : BATCHING_ALONE;
}

/* A sample may vouch for another foundation. It may vouch for other code only where the user has said so. */
status_t checker_trust(const struct checker *checker, const json_t *evidence,
                       const struct provenance *provenance, enum trust *trust, struct pair_name *pair) {
    uint64_t code;
    status_t status = function_code(&checker->function, provenance->code.name, &code);
    *trust = TRUST_NONE;
    *pair = name_pair(provenance, code, checker->foundation);
    TRY(status == ST_MISS ? ST_OK : status);
    if (load_le(provenance->foundation.name.data, smaller(provenance->foundation.name.size, 8)) !=
        field_number(evidence, "round"))
        return ST_OK;
    if (status == ST_MISS) {
        *trust = TRUST_OTHER_FUNCTION;
        return ST_OK;
    }
    if (batching_of(provenance->code.name) < field_number(checker->function.facts, "batching"))
        return ST_OK;
    if (code != provenance->code.digest) {
        enum relation relation;
        TRY(evidence_relation(evidence, &checker->function, &relation, &(struct hex){0}));
        bool may_enter = relation >= RELATION_OWN || json_is_true(json_object_get(evidence, "accepts_next"));
        if (!may_enter || !evidence_has_code(evidence, provenance->code.digest))
            return ST_OK;
    }
    const json_t *checks = json_object_get(json_object_get(evidence, "checks"), pair->text);
    bool is_own = code == provenance->code.digest && checker->foundation == provenance->foundation.digest;
    if (is_own || __builtin_popcountll((uint64_t)json_integer_value(checks)) >= SPOT_CHECKS)
        *trust = TRUST_OWN;
    else if (!json_is_false(checks))
        *trust = TRUST_UNPROVEN;
    return ST_OK;
}

static uint64_t name_provenance(struct slice trace, struct slice inputs) {
    return checksum_64(slice_of(trace.data, trace.size - inputs.size), 0) & ~(uint64_t)TRUST_MASK;
}

/* 0 if the provenance is new. */
static enum trust known_trust(const struct checker *checker, uint64_t name) {
    for (size_t i = 0; i < KNOWN_PROVENANCES; i++) {
        uint64_t known = checker->known[i];
        if ((known & ~(uint64_t)TRUST_MASK) == name)
            return known & TRUST_MASK;
    }
    return 0;
}

static void remember_trust(struct checker *checker, const json_t *evidence, uint64_t name, enum trust trust) {
    process_lock();
    size_t at = 0;
    while (at < KNOWN_PROVENANCES && checker->known[at])
        at++;
    if (checker->evidence == evidence)
        checker->known[at < KNOWN_PROVENANCES ? at : (name >> 8) % KNOWN_PROVENANCES] = name | trust;
    process_unlock();
}

/* ---- Telling why ---- */

static void tell_of_code(struct checker *checker, const pc_dataset *dataset, const json_t *evidence) {
    if (checker->is_chosen || atomic_exchange(&checker->has_told, true))
        return;
    SCOPED_BUFFER causes = {0};
    config_diff_labels(&causes, json_object_get(checker->function.facts, "labels"),
                       json_object_get(evidence, "labels"));
    cache_log(dataset->cache, "dataset %s: %s, so the records that it made before are computed again",
              QUOTE_TEXT(dataset->name), causes.size ? buffer_text(&causes) : "the code has changed");
}

static void tell_of_input(struct checker *checker, const pc_dataset *dataset,
                          const struct trace_entry *entry) {
    if (entry->kind == TRACE_UNKNOWN || atomic_exchange(&checker->has_told, true))
        return;
    SCOPED_BUFFER name = {0};
    /* A dataset or a folder, with all that is in it. */
    bool is_whole = entry->name.size > 1 && !entry->name.data[entry->name.size - 1];
    bool is_in_project = entry->name.size && entry->name.data[0] == '\0';
    if (entry->kind == TRACE_ROW)
        buffer_append_text(&name, "of a key");
    else if (entry->kind >= TRACE_RECORD)
        upstream_describe(entry, &name);
    else
        buffer_append_text(&name, QUOTE(slice_after(slice_of(entry->name.data, entry->name.size - is_whole),
                                                    is_in_project)));
    cache_log(dataset->cache,
              "dataset %s: the %s %s has changed, so each record that read a changed input is computed again",
              QUOTE_TEXT(dataset->name),
              trace_noun(is_whole && entry->kind == TRACE_RECORD ? TRACE_DATASET : entry->kind),
              buffer_text(&name));
}

/* ---- Inputs ---- */

static bool is_input(const struct trace_entry *entry) {
    return entry->kind != TRACE_ROW && entry->kind != TRACE_CALL && entry->kind != TRACE_VALUE &&
           entry->kind != TRACE_BUILT;
}

static bool row_holds(struct slice inputs, const uint64_t *row) {
    struct trace_entry entry;
    return !row || *row == (trace_find(inputs, TRACE_ROW, &entry) ? entry.digest : 0);
}

static status_t check_inputs(struct checker *checker, const pc_dataset *dataset, struct slice inputs,
                             const uint64_t *row, bool *holds) {
    struct trace_entry entry = {.kind = TRACE_ROW};
    /* What is unknown of a record tells nothing of what has changed. */
    if (!(*holds = row_holds(inputs, row)))
        entry.kind = trace_find(inputs, TRACE_UNKNOWN, &entry) ? TRACE_UNKNOWN : TRACE_ROW;
    while (*holds && trace_next(&inputs, &entry)) {
        if (!is_input(&entry))
            continue;
        uint64_t now;
        status_t status = entry.kind >= TRACE_RECORD && entry.kind <= TRACE_DATASET
                              ? upstream_digest(&checker->upstreams, dataset->cache, &entry, &now)
                              : input_digest(&checker->origin, entry.kind, entry.name, &now);
        TRY(status == ST_INTERRUPTED ? status : ST_OK);
        *holds = status == ST_MISS || (status == ST_OK && now == entry.digest);
    }
    if (!*holds)
        tell_of_input(checker, dataset, &entry);
    return ST_OK;
}

/* ---- The check ---- */

/* Another function's build has inputs that no trace tells of. */
static bool needs_its_build(enum trust trust, struct slice inputs) {
    return trust == TRUST_OTHER_FUNCTION && trace_find(inputs, TRACE_BUILT, &(struct trace_entry){0});
}

static status_t judge_inputs(struct checker *checker, pc_dataset *dataset, const struct record *head,
                             enum trust trust, struct slice inputs, const uint64_t *row,
                             enum verdict *verdict) {
    bool holds = false;
    if (trust != TRUST_NONE)
        TRY(check_inputs(checker, dataset, inputs, trust <= TRUST_OWN ? row : NULL, &holds));
    status_t status = holds && needs_its_build(trust, inputs) ? freshness_of_record(dataset, head) : ST_OK;
    TRY(status == ST_INTERRUPTED ? status : ST_OK);
    *verdict = !holds || status == ST_STALE ? VERDICT_STALE
               : trust == TRUST_UNPROVEN    ? VERDICT_UNPROVEN
                                            : VERDICT_HOLDS;
    return ST_OK;
}

static status_t judge_by_evidence(struct checker *checker, pc_dataset *dataset, const struct record *head,
                                  const uint64_t *row, enum verdict *verdict) {
    json_auto_t *evidence = NULL;
    TRY(recall_evidence(checker, dataset, &evidence));
    SCOPED_BUFFER room = {0};
    struct provenance provenance;
    struct slice inputs;
    enum trust trust = TRUST_PUT;
    if (checker_provenance_of(checker, evidence, head, &room, &provenance, &inputs))
        TRY(checker_trust(checker, evidence, &provenance, &trust, &(struct pair_name){0}));
    TRY(buffer_status(&room));
    if (!room.size)
        remember_trust(checker, evidence, name_provenance(head->trace, inputs), trust);
    if (trust == TRUST_NONE)
        tell_of_code(checker, dataset, evidence);
    return judge_inputs(checker, dataset, head, trust, inputs, row, verdict);
}

static enum trust recall_trust(const struct checker *checker, const struct record *head,
                               struct slice *inputs) {
    *inputs = head->trace;
    take_provenance(inputs, &(struct provenance){0});
    return known_trust(checker, name_provenance(head->trace, *inputs));
}

status_t checker_judge(struct checker *checker, pc_dataset *dataset, const struct record *head,
                       const uint64_t *row, enum verdict *verdict) {
    struct slice inputs;
    enum trust trust = recall_trust(checker, head, &inputs);
    *verdict = VERDICT_STALE;
    status_t status = trust ? judge_inputs(checker, dataset, head, trust, inputs, row, verdict)
                            : judge_by_evidence(checker, dataset, head, row, verdict);
    return status == ST_INTERRUPTED ? status : ST_OK;
}

static bool holds_at_once(const struct checker *checker, const struct record *head, uint64_t row) {
    struct slice inputs;
    enum trust trust = recall_trust(checker, head, &inputs);
    bool holds = trust >= TRUST_OWN && !needs_its_build(trust, inputs) &&
                 row_holds(inputs, trust == TRUST_OWN ? &row : NULL);
    for (struct trace_entry entry; holds && trace_next(&inputs, &entry);)
        holds = !is_input(&entry);
    return holds;
}

pc_record *checker_peek(struct checker *checker, pc_dataset *dataset, pc_query query, uint64_t row) {
    pc_record *record = checker_owes_check(checker) || checker->has_left ? NULL : fetch_copy(dataset, query);
    if (record && holds_at_once(checker, &record->layout, row)) {
        hit_tally_add(&dataset->hits, 1);
        return record;
    }
    pc_record_free(record);
    return NULL;
}

bool checker_read(struct checker *checker, pc_dataset *dataset, const struct checked_queries *call,
                  pc_record **records) {
    uint8_t few[64];
    uint8_t *outcomes = call->count <= sizeof few ? few : malloc(call->count);
    if (!outcomes)
        return false;
    struct fetch fetch = {dataset,
                          call->queries,
                          call->count,
                          .effort = EFFORT_OPTIONAL,
                          .records = records,
                          .outcomes = outcomes};
    fetch_begin(&fetch);
    bool holds = !checker_owes_check(checker) && !checker->has_left && dataset->attached &&
                 fetch_directly(&fetch) == ST_OK;
    for (size_t i = 0; holds && i < call->count; i++) {
        enum verdict verdict;
        holds = records[i] &&
                checker_judge(checker, dataset, &records[i]->layout, call->rows ? &call->rows[i] : NULL,
                              &verdict) == ST_OK &&
                verdict == VERDICT_HOLDS;
    }
    fetch_end(&fetch, holds ? ST_OK : ST_MISS);
    if (outcomes != few)
        free(outcomes);
    return holds;
}

/* ---- Batches ---- */

void checker_watch_batches(struct checker *checker, pc_dataset *dataset, const struct keyed_row *rows,
                           size_t count) {
    dataset->batches.checker = checker;
    dataset->batches.rows = rows;
    dataset->batches.row_count = count;
}

static int compare_keys(const void *key, const void *row) {
    uint64_t a = *(const uint64_t *)key;
    uint64_t b = ((const struct keyed_row *)row)->key;
    return (a > b) - (a < b);
}

bool checker_admits(pc_dataset *dataset, const struct record *head, bool may_learn) {
    struct checker *checker = dataset->batches.checker;
    if (!checker)
        return true;
    const struct keyed_row *keyed =
        dataset->batches.row_count ? bsearch(&(uint64_t){checksum_64(head->key, 0)}, dataset->batches.rows,
                                             dataset->batches.row_count, sizeof *keyed, compare_keys)
                                   : NULL;
    /* A key without its row is left to the caller's thread, which has the function's rows. */
    const uint64_t *row = keyed ? &keyed->row : &(uint64_t){0};
    enum verdict verdict;
    return (may_learn || (recall_trust(checker, head, &(struct slice){0}) && !checker_owes_check(checker))) &&
           checker_judge(checker, dataset, head, row, &verdict) == ST_OK && verdict == VERDICT_HOLDS;
}

/* ---- New records ---- */

status_t checker_prepare(struct checker *checker, pc_dataset *dataset) {
    json_auto_t *evidence = NULL;
    return recall_evidence(checker, dataset, &evidence) == ST_INTERRUPTED ? ST_INTERRUPTED : ST_OK;
}

static status_t claim(struct checker *checker, pc_dataset *dataset) {
    json_auto_t *known = NULL;
    enum relation relation;
    TRY(recall_evidence(checker, dataset, &known));
    checker->has_claimed = true;
    TRY(evidence_relation(known, &checker->function, &relation, &(struct hex){0}));
    if (relation != RELATION_NONE || json_is_true(json_object_get(known, "chosen")) ||
        json_is_true(json_object_get(known, "accepts_next")))
        return ST_OK;
    json_auto_t *fields = evidence_new(&checker->function);
    if (json_object_set_new(fields, "accepted", json_array()) != 0)
        return fail_memory();
    /* The first evidence needs no lock, which would cost each worker another connection. */
    json_auto_t *stored = NULL;
    TRY(evidence_read(dataset, &stored));
    return stored ? evidence_amend(dataset, fields) : variant_set_evidence(dataset, fields);
}

status_t checker_claim(struct checker *checker, pc_dataset *dataset) {
    bool is_due =
        !checker->has_claimed && !checker->is_chosen && !dataset->read_only && !dataset->options.draft;
    return is_due && claim(checker, dataset) == ST_INTERRUPTED ? ST_INTERRUPTED : ST_OK;
}

status_t checker_trace(struct checker *checker, pc_dataset *dataset, struct slice inputs, uint64_t row,
                       struct buffer *trace) {
    TRY(checker_prepare(checker, dataset));
    uint64_t round = checker->round;
    trace_append(trace, (struct trace_entry){TRACE_FOUNDATION, slice_of(&round, round ? sizeof round : 0),
                                             checker->foundation});
    const json_t *facts = checker->function.facts;
    if (!inputs.size || inputs.data[0] != TRACE_CODE)
        trace_append(trace, (struct trace_entry){TRACE_CODE, slice_of_text(field_text(facts, "code_name")),
                                                 field_digest(facts, "code")});
    inputs = trace_entries(inputs);
    buffer_append(trace, inputs.data, inputs.size);
    if (row)
        trace_append(trace, (struct trace_entry){TRACE_ROW, NO_SLICE, row});
    return buffer_status(trace);
}
