/* Reading a variant's evidence, and changing it under the lock of its name. */
#pragma once

#include "following.h"
#include "variants.h"

struct hex {
    char text[17];
};

struct hex hex_of(uint64_t digest);
/* A field that holds one; 0 if it is absent. */
uint64_t field_digest(const json_t *object, const char *key);

/* As `code_for`, for any name. */
MUST_CHECK status_t function_code(const struct function *function, struct slice name, uint64_t *digest);

/* How a function stands to a variant. */
enum standing {
    STANDING_NONE,
    STANDING_OTHER_FUNCTION,
    STANDING_OWN,      /* the evidence is of its code */
    STANDING_ACCEPTED, /* `phonocache accept` has let its code in */
};

/* `maker` gets a digest of its code and its foundation, by which the evidence's "makers" know it. */
MUST_CHECK status_t evidence_standing(const json_t *evidence, const struct function *function,
                                      enum standing *standing, struct hex *maker);
/* Whether that is the variant's own code, or one that was accepted. */
bool evidence_has_code(const json_t *evidence, uint64_t code);
/* Spends a waiting `phonocache accept` on the function. */
MUST_CHECK status_t evidence_admit(json_t *evidence, const struct function *function);
/* Undoes that. */
MUST_CHECK status_t evidence_expel(json_t *evidence, const struct function *function);

/* Sets a field of the object under `key`, which is kept small. Takes over the value. */
MUST_CHECK status_t evidence_note(json_t *evidence, const char *key, const char *field, json_t *value);

MUST_CHECK status_t evidence_lock(pc_cache *cache, const char *name, const pc_dataset_options *options,
                                  struct lock **lock);

/* Takes the lock, and gives a copy to change. It is an empty object if the variant has none. */
MUST_CHECK status_t evidence_begin(pc_dataset *dataset, struct lock **lock, json_t **evidence);
