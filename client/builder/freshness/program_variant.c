#include "program_variant.h"

#include <stdlib.h>

#include "evidence_match.h"
#include "identity.h"
#include "json_fields.h"
#include "lower_case.h"
#include "old_variants.h"
#include "row_check.h"
#include "steps.h"
#include "variants.h"

enum { MAX_NAMED_CHANGES = 6 };

/* ---- Choosing ---- */

/* With the files that have changed since a sibling read them, so that a new variant's config names them. */
static status_t describe(struct build *build, json_t *entries) {
    json_t *facts = build_evidence(build);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *name = field_text(json_object_get(entry, "evidence"), "code_name");
        if (build_is_sibling(build, entry))
            json_object_update_missing_new(json_object_get(facts, "labels"),
                                           sets_changes(&build->sets, slice_of_text(name)));
    }
    build_set_function(build, (struct function){facts, sets_code, &build->sets});
    return facts ? ST_OK : fail_memory();
}

static void tell_what_changed(struct build *build, const json_t *entries) {
    const json_t *latest = NULL;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (strcmp(field_text(entry, "fingerprint"), pc_dataset_fingerprint(build->dataset)) == 0)
            return;
        if (field_number(entry, "records") && build_is_sibling(build, entry) &&
            field_number(entry, "last_used_micros") >= field_number(latest, "last_used_micros"))
            latest = entry;
    }
    json_auto_t *changes = sets_changes(
        &build->sets, slice_of_text(field_text(json_object_get(latest, "evidence"), "code_name")));
    void *at = json_object_iter(changes);
    for (size_t told = 0; at && told < MAX_NAMED_CHANGES; at = json_object_iter_next(changes, at), told++)
        reporter_say(build->reporter, "%s has changed since @%.*s was built",
                     QUOTE_TEXT(json_object_iter_key(at)), SHORT_FINGERPRINT_LENGTH,
                     field_text(latest, "fingerprint"));
}

status_t variant_choose(struct build *build, const json_t *replaced) {
    if (build->producer.type->calls_function)
        return ST_OK;
    /* A mended fault of a built-in producer moves no dataset to another address. */
    build->row = field_number(build->producer.hello, "revision");
    json_auto_t *entries = NULL;
    TRY(variants_list(build->cache, pc_dataset_name(build->dataset), true, &entries));
    if (!build->sets.known) {
        TRY(lower_case_settle(build, entries, replaced));
        TRY(sets_init(&build->sets, &build->producer, build->recipe, &build->uses));
    }
    for (size_t i = 0; i < json_array_size(entries); i++)
        sets_learn(&build->sets, json_object_get(json_array_get(entries, i), "evidence"));
    TRY(describe(build, entries));
    bool serves = false;
    TRY(replaced ? ST_OK : old_variants_migrate(build, entries, &serves));
    if (serves)
        return ST_OK;
    TRY(describe(build, entries));
    char *config = NULL;
    if (replaced && build_is_sibling(build, replaced)) {
        config = json_dumps(json_object_get(replaced, "config"), JSON_COMPACT);
    } else {
        TRY(build_reopen(build, uses_config(&build->uses, &build->producer)));
        TRY(unless(ST_MISS, variants_choose(build->dataset, &build->function, !build->check_only, &config)));
    }
    TRY(build_reopen(build, config));
    tell_what_changed(build, entries);
    json_object_clear(build->sets.gone);
    json_auto_t *evidence = NULL;
    TRY(evidence_read(build->dataset, &evidence));
    /* Only the files that are gone from this variant get a warning. */
    json_decref(sets_changes(&build->sets, slice_of_text(field_text(evidence, "code_name"))));
    build->sets.unstored = sets_know_first_run(&build->sets) ||
                           !json_object_get(json_object_get(evidence, "sets"), build->sets.own);
    build->sets.size = replaced ? 0 : json_dumpb(json_object_get(evidence, "sets"), NULL, 0, JSON_COMPACT);
    return checker_new(build->cache, &build->function, 0, &build->checker);
}

status_t variant_confirm(struct build *build) {
    const char *gone = json_object_iter_key(json_object_iter(build->sets.gone));
    if (gone && build->plan.counts[ROW_WANTED] && build->may_move) {
        build->sets.needs_all = true;
        json_object_clear(build->sets.gone);
        return ST_MISS;
    }
    if (gone)
        reporter_say(build->reporter,
                     "warning: %s is gone; the records that were computed with it stay in service",
                     QUOTE_TEXT(gone));
    return variant_store_reads(build);
}

/* ---- What the command reads ---- */

/* Code that was let in before it ran stands in the evidence without the files that it reads. */
static status_t complete_accepted(struct build *build, json_t *evidence, const json_t *own) {
    const json_t *accepted = json_object_get(evidence, "accepted");
    for (size_t i = 0; i < json_array_size(accepted); i++) {
        json_t *code = json_array_get(accepted, i);
        uint64_t now;
        TRY(sets_code(&build->sets, slice_of_text(field_text(code, "code_name")), &now));
        if (now == field_hex(code, "code") &&
            json_equal(json_object_get(code, "code_name"), json_object_get(evidence, "code_name")))
            json_object_update_existing(code, (json_t *)own);
    }
    return ST_OK;
}

static status_t amend(struct build *build) {
    json_auto_t *stored = NULL;
    TRY(evidence_read(build->dataset, &stored));
    json_auto_t *own = build_evidence(build);
    json_auto_t *fields =
        json_pack("{s:{}, s:o*}", "sets", "accepted", json_deep_copy(json_object_get(stored, "accepted")));
    if (!own || !fields)
        return fail_memory();
    /* The variant was started for files of which only the first set was known. */
    if (!pc_dataset_draft(build->dataset) && strlen(field_text(stored, "code_name")) == SET_ID_SIZE &&
        strncmp(field_text(stored, "code_name"), build->sets.own, SET_ID_SIZE) == 0 && build->options.exec)
        json_object_update(fields, own);
    json_object_set_new(fields, "sets", json_deep_copy(build->sets.used));
    evidence_join_sets(fields, stored);
    json_object_set(stored, "accepted", json_object_get(fields, "accepted"));
    TRY(complete_accepted(build, stored, own));
    return evidence_amend(build->dataset, fields);
}

status_t variant_store_reads(struct build *build) {
    if (!build->sets.unstored || build->check_only)
        return ST_OK;
    build->sets.unstored = 0;
    HELD_LOCK *lock = NULL;
    TRY(cache_lock(build->cache, FORMAT("evidence of %s", pc_dataset_name(build->dataset)), 0, &lock));
    return unless(ST_DENIED, amend(build));
}

/* The command or the user may have changed them. One more run tells which. */
static status_t explain_edits(struct build *build, json_t *edits) {
    json_auto_t *later = NULL;
    TRY(row_check_probe(build));
    TRY(sets_find_edits(&build->sets, &later));
    const char *label;
    json_t *state;
    json_object_foreach (edits, label, state) {
        bool is_rewritten = !json_equal(state, json_object_get(later, label));
        if (!is_rewritten && !json_object_get(build->sets.written, label)) {
            TRY(build_drop_stored(build));
            return fail(ST_IO,
                        "%s was edited during the build, so this run's rows were dropped; run it again",
                        QUOTE_TEXT(label));
        }
        if (json_object_get(build->uses.declared, label))
            reporter_say(
                build->reporter,
                "warning: the producer writes to %s, so each build computes everything; give --depends "
                "only what it reads",
                QUOTE_TEXT(label));
        else
            sets_add_output(&build->sets, label);
    }
    return ST_OK;
}

status_t variant_settle(struct build *build) {
    if (!build->sets.known || !build->computed)
        return ST_OK;
    json_auto_t *edits = NULL;
    TRY(sets_find_edits(&build->sets, &edits));
    TRY(json_object_size(edits) ? explain_edits(build, edits) : ST_OK);
    return variant_store_reads(build);
}
