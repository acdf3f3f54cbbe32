/* Release 0.2.0 has these in a build's note, or in the evidence of a pack or the remote:
 *
 *   "uses"      the digests of the files that were declared or named, without the hidden ones in folders
 *   "writes"    the named files that the command wrote
 *   "revision"  of the built-in producer that gave every record; in the note it stands under "rechecked"
 *
 * Release 0.1.0 has none of them. Neither knows what the command read by itself, so one run shows that, and
 * the records then stand under a default trace that calls for a spot check. */
#include "old_variants.h"

#include <stdlib.h>

#include "daemon_view.h"
#include "json_fields.h"
#include "row_check.h"
#include "steps.h"
#include "variants.h"

enum { SAMPLED_ROWS = 3 };

static json_t *old_field(const json_t *entry, const char *name) {
    json_t *noted = json_object_get(json_object_get(entry, "build"), name);
    json_t *packed = json_object_get(json_object_get(entry, "evidence"), name);
    return noted ? noted : packed ? packed : json_object_get(json_object_get(entry, "config"), name);
}

static json_t *state_of(const json_t *entry) {
    return json_pack("{s:O?, s:O?}", "records", json_object_get(entry, "records"), "revision",
                     json_object_get(entry, "revision"));
}

static uint64_t old_revision(const json_t *entry) {
    const json_t *note = old_field(entry, "rechecked");
    json_auto_t *state = state_of(entry);
    if (!note)
        return (uint64_t)json_integer_value(json_object_get(json_object_get(entry, "evidence"), "revision"));
    const json_t *then = json_object_get(note, "state");
    bool has_travelled = !json_object_get(json_object_get(entry, "build"), "rechecked");
    bool is_as_left = has_travelled ? field_number(then, "records") == field_number(entry, "records")
                      : then        ? json_equal(then, state)
                                    : !json_is_true(json_object_get(entry, "precious"));
    return is_as_left && json_is_true(json_object_get(note, "all")) ? field_number(note, "revision") : 0;
}

/* A variant that a spot check has refused is tried again with other files, as after an edit is undone. */
static status_t is_due(struct build *build, const json_t *entry, bool *due) {
    const json_t *evidence = json_object_get(entry, "evidence");
    *due = field_number(entry, "records") && build_is_sibling(build, entry);
    if (!*due || !json_object_get(evidence, "code"))
        return ST_OK;
    uint64_t code;
    TRY(sets_code(&build->sets, slice_of_text(field_text(evidence, "code_name")), &code));
    *due = field_hex(evidence, "foundation") == FOUNDATION_UNKNOWN && !json_object_get(evidence, "state") &&
           code != field_hex(evidence, "code");
    return ST_OK;
}

static status_t probe(struct build *build) {
    return build->options.exec && !sets_know_first_run(&build->sets) ? row_check_probe(build) : ST_OK;
}

/* ST_MISS if a file has changed. `gone` gets the label of one that the command names in vain. */
static status_t compare_uses(struct build *build, const json_t *entry, const char **gone) {
    json_t *then = old_field(entry, "uses");
    SCOPED_USES uses;
    TRY(uses_init(&uses, &build->producer, build->recipe, true));
    json_auto_t *now = uses_counted(&uses);
    const char *label;
    json_t *digest;
    json_object_foreach (then, label, digest) {
        if (!json_object_get(now, label) && sets_is_named_but_gone(&build->sets, label) &&
            !json_object_get(old_field(entry, "writes"), label)) {
            json_object_set(now, label, digest);
            *gone = label;
        }
    }
    json_auto_t *counted = json_copy(then);
    json_object_foreach (old_field(entry, "writes"), label, digest) {
        json_object_del(now, label);
        json_object_del(counted, label);
    }
    /* A pack does not say which files the command writes, but a run shows it. */
    bool has_more = then && json_object_size(now) > json_object_size(counted);
    json_object_foreach (build->uses.declared, label, digest) {
        has_more &= json_object_get(counted, label) != NULL;
    }
    TRY(has_more && !*gone ? probe(build) : ST_OK);
    json_object_foreach (build->sets.written, label, digest) {
        if (!json_object_get(counted, label))
            json_object_del(now, label);
    }
    return !then || json_equal(now, counted) ? ST_OK : ST_MISS;
}

/* A sample cannot vouch for a file that was edited since, and of which the release kept no digest. */
static bool has_newer_file(const struct build *build, const json_t *entry, json_t *labels) {
    const char *label;
    json_t *digest;
    json_object_foreach (labels, label, digest) {
        struct stat found = sets_stat(label);
        uint64_t micros = (uint64_t)found.st_mtim.tv_sec * 1000000 + (uint64_t)found.st_mtim.tv_nsec / 1000;
        if (S_ISREG(found.st_mode) && micros > field_number(entry, "first_generation") &&
            !json_object_get(old_field(entry, "uses"), label) && !json_object_get(build->sets.written, label))
            return !json_object_get(entry, "is_remote");
    }
    return false;
}

/* Where a sample will not do, all rows are compared. Those of another revision are replaced in their variant.
 */
static status_t give_evidence(struct build *build, const json_t *entry, bool *serves) {
    TRY(probe(build));
    json_auto_t *evidence = build_evidence(build);
    struct row_check check = {.wanted = SIZE_MAX};
    bool is_revised = old_revision(entry) != build->row;
    if (is_revised || has_newer_file(build, entry, json_object_get(evidence, "labels")))
        TRY(row_check_run(build, &check));
    bool agrees = !check.differing && check.checked == field_number(entry, "records");
    if (is_revised && !agrees)
        reporter_say(build->reporter,
                     "an earlier release may have given some rows other IDs, so all are computed again");
    sets_give_default_trace(evidence, is_revised && !agrees ? 0 : build->row);
    bool is_refused = check.differing && !is_revised;
    if (json_object_update_new(evidence, json_pack("{s:o, s:b, s:O*, s:O*}", "foundation",
                                                   json_sprintf("%016x", FOUNDATION_UNKNOWN), "chosen",
                                                   !is_refused, "uses", old_field(entry, "uses"), "writes",
                                                   old_field(entry, "writes"))) != 0)
        return fail_memory();
    status_t status = variant_set_evidence(build->dataset, evidence);
    if (status != ST_DENIED || check.differing || (is_revised && !agrees) || build->plan.counts[ROW_WANTED])
        return status;
    /* Another user's variant stays as it is until its owner builds, so each build here takes its own sample.
     */
    check = (struct row_check){.wanted = SAMPLED_ROWS};
    TRY(row_check_run(build, &check));
    *serves = !check.differing;
    return ST_OK;
}

static status_t migrate(struct build *build, const json_t *entry, bool *serves) {
    const char *gone = NULL;
    TRY(compare_uses(build, entry, &gone));
    TRY(build_reopen(build, json_dumps(json_object_get(entry, "config"), JSON_COMPACT)));
    TRY(build_skip_unchanged(build));
    if (gone) {
        *serves = !build->plan.counts[ROW_WANTED];
        return *serves && json_object_set_new(build->sets.gone, gone, json_true()) != 0 ? fail_memory()
                                                                                        : ST_OK;
    }
    json_auto_t *files = uses_counted(&build->uses);
    bool can_tell = old_field(entry, "uses") || !json_object_size(files) || build->plan.counts[ROW_UNCHANGED];
    return can_tell ? give_evidence(build, entry, serves) : ST_OK;
}

static status_t renew_checks(struct build *build, const json_t *entry) {
    const json_t *then = json_object_get(json_object_get(entry, "evidence"), "state");
    json_auto_t *now = state_of(entry);
    if (!then || json_equal(then, now) || json_object_get(entry, "is_remote") || old_field(entry, "uses") ||
        !json_object_size(json_object_get(json_object_get(entry, "evidence"), "checks")))
        return ST_OK;
    json_auto_t *fields = json_pack("{s:{}, s:O}", "checks", "state", now);
    TRY(build_reopen(build, json_dumps(json_object_get(entry, "config"), JSON_COMPACT)));
    return evidence_amend(build->dataset, fields);
}

status_t old_variants_migrate(struct build *build, const json_t *entries, bool *serves) {
    for (size_t i = 0; i < json_array_size(entries) && !*serves; i++) {
        const json_t *entry = json_array_get(entries, i);
        bool due;
        TRY(is_due(build, entry, &due));
        status_t status = due ? migrate(build, entry, serves) : renew_checks(build, entry);
        build_forget_unchanged(build);
        TRY(status == ST_MISS || status == ST_DENIED ? ST_OK : status);
    }
    return ST_OK;
}

status_t old_variants_note_state(struct build *build) {
    json_auto_t *entry = NULL;
    TRY(build->sets.known && !build->check_only ? view_entry(build->cache, build->dataset, &entry) : ST_OK);
    const json_t *evidence = json_object_get(entry, "evidence");
    json_auto_t *fields = json_pack("{s:o}", "state", state_of(entry));
    if (field_hex(evidence, "foundation") != FOUNDATION_UNKNOWN ||
        json_equal(json_object_get(fields, "state"), json_object_get(evidence, "state")))
        return ST_OK;
    return unless(ST_DENIED, evidence_amend(build->dataset, fields));
}
