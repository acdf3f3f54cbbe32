#include "evidence.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "build_heads.h"
#include "evidence_match.h"
#include "json_fields.h"
#include "link.h"
#include "text.h"

enum { MAX_NOTED = 512 };

struct hex hex_of(uint64_t digest) {
    struct hex hex;
    snprintf(hex.text, sizeof hex.text, "%016" PRIx64, digest);
    return hex;
}

uint64_t field_digest(const json_t *object, const char *key) {
    return strtoull(field_text(object, key), NULL, 16);
}

status_t function_code(const struct function *function, struct slice name, uint64_t *digest) {
    bool is_usual = slice_is(name, field_text(function->facts, "code_name"));
    *digest = is_usual ? field_digest(function->facts, "code") : 0;
    return is_usual || !function->code_for ? ST_OK : function->code_for(function->context, name, digest);
}

/* `code` is {"code_name", "code"}. */
static status_t is_its_code(const struct function *function, const json_t *code, bool *is_own) {
    uint64_t digest;
    status_t status = function_code(function, slice_of_text(field_text(code, "code_name")), &digest);
    *is_own = status == ST_OK && digest == field_digest(code, "code");
    return status == ST_MISS ? ST_OK : status;
}

status_t evidence_standing(const json_t *evidence, const struct function *function, enum standing *standing,
                           struct hex *maker) {
    *standing = STANDING_NONE;
    uint64_t code = 0;
    status_t status = json_object_get(evidence, "code")
                          ? function_code(function, slice_of_text(field_text(evidence, "code_name")), &code)
                          : ST_OK;
    *maker = hex_of(checksum_64(slice_of(&code, sizeof code), field_digest(function->facts, "foundation")));
    if (status == ST_MISS || (code && code == field_digest(evidence, "code"))) {
        *standing = status == ST_MISS ? STANDING_OTHER_FUNCTION : STANDING_OWN;
        return ST_OK;
    }
    TRY(status);
    const json_t *accepted = json_object_get(evidence, "accepted");
    bool is_accepted = false;
    for (size_t i = 0; i < json_array_size(accepted) && !is_accepted; i++)
        TRY(is_its_code(function, json_array_get(accepted, i), &is_accepted));
    *standing = is_accepted ? STANDING_ACCEPTED : STANDING_NONE;
    return ST_OK;
}

bool evidence_has_code(const json_t *evidence, uint64_t code) {
    const json_t *accepted = json_object_get(evidence, "accepted");
    for (size_t i = 0; i < json_array_size(accepted); i++)
        if (field_digest(json_array_get(accepted, i), "code") == code)
            return true;
    return field_digest(evidence, "code") == code;
}

static status_t add_accepted(json_t *evidence, const char *name, uint64_t code) {
    if (!json_object_get(evidence, "accepted"))
        json_object_set_new(evidence, "accepted", json_array());
    json_object_del(evidence, "accepts_next");
    return json_array_append_new(json_object_get(evidence, "accepted"),
                                 json_pack("{s:s, s:s}", "code_name", name, "code", hex_of(code).text)) == 0
               ? ST_OK
               : fail_memory();
}

status_t evidence_admit(json_t *evidence, const struct function *function) {
    uint64_t code;
    const char *name = field_text(evidence, "code_name");
    TRY(function_code(function, slice_of_text(name), &code));
    return add_accepted(evidence, name, code);
}

status_t evidence_expel(json_t *evidence, const struct function *function) {
    json_t *accepted = json_object_get(evidence, "accepted");
    for (size_t i = json_array_size(accepted); i-- > 0;) {
        bool is_own;
        TRY(is_its_code(function, json_array_get(accepted, i), &is_own));
        if (is_own)
            json_array_remove(accepted, i);
    }
    return ST_OK;
}

status_t evidence_note(json_t *evidence, const char *key, const char *field, json_t *value) {
    json_t *noted = json_object_get(evidence, key);
    if (!json_is_object(noted) || json_object_size(noted) >= MAX_NOTED)
        json_object_set_new(evidence, key, json_object());
    return json_object_set_new(json_object_get(evidence, key), field, value) == 0 ? ST_OK : fail_memory();
}

json_t *evidence_new(const struct function *function) {
    json_t *evidence = json_copy(function->facts);
    json_object_del(evidence, "untraced");
    json_object_del(evidence, "project");
    json_object_del(evidence, "directory");
    json_object_del(evidence, "environment");
    return evidence;
}

status_t evidence_lock(pc_cache *cache, const char *name, const pc_dataset_options *options,
                       struct lock **lock) {
    return cache_lock(cache, FORMAT("evidence of %s", name), options->lease_timeout, lock);
}

/* What the team has published under an address says whose it is, as after a rebuild on another node. */
static json_t *prevailing(json_t *local, json_t *published) {
    if (!local || evidence_differs(local, published))
        return published;
    evidence_keep_foundation(local, published);
    return local;
}

status_t evidence_read(pc_dataset *dataset, json_t **evidence) {
    *evidence = NULL;
    TRY(dataset_attach(dataset, EFFORT_OPTIONAL));
    struct link *link = NULL;
    if (dataset->is_shared)
        TRY(link_meet(dataset, EFFORT_OPTIONAL, &link));
    json_auto_t *entries = NULL;
    TRY(variants_describe(dataset->cache, dataset->name, dataset->identity.fingerprint, false, &entries));
    struct edition *edition = link ? link_edition(link) : NULL;
    *evidence = json_incref(prevailing(json_object_get(json_array_get(entries, 0), "evidence"),
                                       edition && edition->commit.records ? edition->commit.evidence : NULL));
    edition_release(edition);
    return ST_OK;
}

static status_t add_published(json_t *entries, json_t *published) {
    json_t *evidence = json_object_get(published, "evidence");
    evidence = json_is_object(evidence) ? evidence : NULL;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        if (!json_equal(json_object_get(entry, "fingerprint"), json_object_get(published, "fingerprint")))
            continue;
        json_t *local = json_object_get(entry, "evidence");
        if (json_object_set_new(entry, "is_published", json_true()) != 0)
            return fail_memory();
        if (prevailing(local, evidence) == local)
            return heads_join(local, evidence);
        return json_object_update_new(
                   entry, json_pack("{s:O, s:b}", "evidence", evidence, "is_overruled", local != NULL)) == 0
                   ? ST_OK
                   : fail_memory();
    }
    json_t *entry = json_pack(
        "{s:O, s:O, s:O, s:O, s:O*, s:b, s:I}", "name", json_object_get(published, "name"), "fingerprint",
        json_object_get(published, "fingerprint"), "config", json_object_get(published, "config"), "records",
        json_object_get(published, "records"), "evidence", evidence, "is_remote", true, "first_generation",
        (json_int_t)field_number(published, "created") * 1000000);
    return json_array_append_new(entries, entry) == 0 ? ST_OK : fail_memory();
}

status_t variants_list(pc_cache *cache, const char *name, bool persists, json_t **entries) {
    *entries = NULL;
    json_auto_t *local = NULL;
    json_auto_t *published = NULL;
    TRY(variants_describe(cache, name, NULL, persists, &local));
    TRY(sharing_list(cache, name, true, &published));
    for (size_t i = 0; i < json_array_size(published); i++)
        if (!json_object_get(json_array_get(published, i), "damage"))
            TRY(add_published(local, json_array_get(published, i)));
    *entries = json_incref(local);
    return ST_OK;
}

status_t evidence_begin(pc_dataset *dataset, struct lock **lock, json_t **evidence) {
    json_auto_t *found = NULL;
    TRY(evidence_lock(dataset->cache, dataset->name, &dataset->options, lock));
    TRY(evidence_read(dataset, &found));
    return (*evidence = found ? json_deep_copy(found) : json_object()) ? ST_OK : fail_memory();
}

status_t evidence_amend(pc_dataset *dataset, const json_t *fields) {
    HELD_LOCK *lock = NULL;
    json_auto_t *evidence = NULL;
    TRY(evidence_begin(dataset, &lock, &evidence));
    if (json_object_update(evidence, (json_t *)fields) != 0)
        return fail_memory();
    return variant_set_evidence(dataset, evidence);
}

status_t evidence_accept(pc_dataset *dataset, const json_t *newer) {
    HELD_LOCK *lock = NULL;
    json_auto_t *evidence = NULL;
    TRY(evidence_begin(dataset, &lock, &evidence));
    if (!json_object_get(evidence, "code"))
        return fail(ST_UNSUPPORTED, "no function that is followed has computed its records, so there is no "
                                    "change to accept; run the code that it was made with once");
    if (newer && evidence_has_code(evidence, field_digest(newer, "code")))
        return fail(ST_UNSUPPORTED,
                    "a spot check has found that the newer variant's values differ from its own");
    if (newer)
        TRY(add_accepted(evidence, field_text(newer, "code_name"), field_digest(newer, "code")));
    else if (json_object_set_new(evidence, "accepts_next", json_true()) != 0)
        return fail_memory();
    return variant_set_evidence(dataset, evidence);
}
