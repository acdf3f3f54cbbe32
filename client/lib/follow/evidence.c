#include "evidence.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "checksum.h"
#include "evidence_store.h"
#include "json_fields.h"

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

status_t evidence_relation(const json_t *evidence, const struct function *function, enum relation *relation,
                           struct hex *maker) {
    *relation = RELATION_NONE;
    uint64_t code = 0;
    status_t status = json_object_get(evidence, "code")
                          ? function_code(function, slice_of_text(field_text(evidence, "code_name")), &code)
                          : ST_OK;
    *maker = hex_of(checksum_64(slice_of(&code, sizeof code), field_digest(function->facts, "foundation")));
    if (status == ST_MISS || (code && code == field_digest(evidence, "code"))) {
        *relation = status == ST_MISS ? RELATION_OTHER_FUNCTION : RELATION_OWN;
        return ST_OK;
    }
    TRY(status);
    const json_t *accepted = json_object_get(evidence, "accepted");
    bool is_accepted = false;
    for (size_t i = 0; i < json_array_size(accepted) && !is_accepted; i++)
        TRY(is_its_code(function, json_array_get(accepted, i), &is_accepted));
    *relation = is_accepted ? RELATION_ACCEPTED : RELATION_NONE;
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
