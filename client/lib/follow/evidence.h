/* What a variant's evidence says of a function. */
#pragma once

#include "following.h"

struct hex {
    char text[17];
};

struct hex hex_of(uint64_t digest);
/* A field that holds one; 0 if it is absent. */
uint64_t field_digest(const json_t *object, const char *key);

/* As `code_for`, for any name. */
MUST_CHECK status_t function_code(const struct function *function, struct slice name, uint64_t *digest);

/* What a function is to a variant. */
enum relation {
    RELATION_NONE,
    RELATION_OTHER_FUNCTION,
    RELATION_OWN,      /* the evidence is of its code */
    RELATION_ACCEPTED, /* `phonocache accept` has let its code in */
};

/* `maker` gets a digest of its code and its foundation, by which the evidence's "makers" know it. */
MUST_CHECK status_t evidence_relation(const json_t *evidence, const struct function *function,
                                      enum relation *relation, struct hex *maker);
/* Whether that is the variant's own code, or one that was accepted. */
bool evidence_has_code(const json_t *evidence, uint64_t code);
/* Spends a waiting `phonocache accept` on the function. */
MUST_CHECK status_t evidence_admit(json_t *evidence, const struct function *function);
/* Undoes that. */
MUST_CHECK status_t evidence_expel(json_t *evidence, const struct function *function);

/* Sets a field of the object under `key`, which is kept small. Takes over the value. */
MUST_CHECK status_t evidence_note(json_t *evidence, const char *key, const char *field, json_t *value);
