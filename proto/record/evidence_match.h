/* Evidence says what made a variant's records. It travels with them, in packs and through a remote. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Whether two entries, of which either may be NULL, show that different code or state made their records. */
static inline bool evidence_differs(const json_t *first, const json_t *second) {
    const json_t *a = json_object_get(first, "firm");
    const json_t *b = json_object_get(second, "firm");
    if (json_is_string(a) && json_is_string(b))
        return !json_equal(a, b);
    a = json_object_get(first, "uses");
    b = json_object_get(second, "uses");
    return a && b && !json_equal(a, b);
}
