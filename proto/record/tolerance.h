/* A variant's tolerance stands in its config, so that it counts in the fingerprint and travels with the
 * records.
 *
 * It is a positive real for all of a value's arrays, an object of such reals for some of its fields, or NULL
 * for none. A field is an entry of the outermost dict, or an item of the outermost tuple or list. An integer
 * names one by its digits. */
#pragma once

#include <jansson.h>

#include "text.h"

#define TOLERANCE_KEY "$tolerance"

/* From canonical JSON. The caller releases it. */
MUST_CHECK status_t tolerance_read(struct slice config, json_t **tolerance);
/* From "1/64", "mel=1/64,f0=0.5" or a JSON object. The caller releases it. */
MUST_CHECK status_t tolerance_parse(const char *text, json_t **tolerance);
/* From the two fields of pc_dataset_options. The caller releases it. */
MUST_CHECK status_t tolerance_of_options(double number, const char *fields, json_t **tolerance);

static inline bool tolerance_equal(const json_t *first, const json_t *second) {
    return first == second || json_equal(first, second);
}

/* Fails unless one who asks for a tolerance, or with NULL for any, may use a variant that has `found`. */
MUST_CHECK status_t tolerance_check(const json_t *asked, const json_t *found);
/* Puts one into a config, unless it is NULL. A config that is no object is replaced. */
MUST_CHECK status_t tolerance_add(json_t **config, const json_t *tolerance);

/* The tolerance for all that is in one field. */
const json_t *tolerance_of_name(const json_t *tolerance, struct slice name);
const json_t *tolerance_of_index(const json_t *tolerance, int64_t index);
/* Of any field; 0 for none. */
double tolerance_largest(const json_t *tolerance);
