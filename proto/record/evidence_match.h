/* Evidence says which function a variant is for. It travels with the records, in packs and through a remote.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

static inline bool evidence_field_differs(const json_t *first, const json_t *second, const char *field) {
    const json_t *a = json_object_get(first, field);
    const json_t *b = json_object_get(second, field);
    return a && b && !json_equal(a, b);
}

/* Whether two functions with different code each have this variant to themselves. Either may be NULL. */
static inline bool evidence_differs(const json_t *first, const json_t *second) {
    if (evidence_field_differs(first, second, "uses"))
        return true;
    return json_is_true(json_object_get(first, "chosen")) &&
           json_is_true(json_object_get(second, "chosen")) &&
           !evidence_field_differs(first, second, "code_name") &&
           evidence_field_differs(first, second, "code");
}
