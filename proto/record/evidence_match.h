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

/* A build's evidence has the digests of its producer's files. */
static inline bool evidence_files_differ(const json_t *first, const json_t *second) {
    json_t *ours = json_object_get(first, json_object_get(first, "sets") ? "labels" : "uses");
    const json_t *theirs = json_object_get(second, json_object_get(second, "sets") ? "labels" : "uses");
    for (void *at = json_object_iter(ours); at; at = json_object_iter_next(ours, at))
        if (evidence_field_differs(ours, theirs, json_object_iter_key(at)))
            return true;
    return false;
}

/* Keeps the sets of files that the other's records refer to; see client/builder/freshness/file_sets.h. */
static inline void evidence_join_sets(json_t *evidence, const json_t *other) {
    json_auto_t *sets = json_deep_copy(json_object_get(other, "sets"));
    /* Evidence has room for 1 MiB. A record whose set is left out is computed again. */
    if (json_object_update_recursive(sets, json_object_get(evidence, "sets")) == 0 &&
        json_dumpb(sets, NULL, 0, JSON_COMPACT) < 700000)
        json_object_set(evidence, "sets", sets);
}

/* Of nodes that begin a variant together, the first to publish counts as having begun it. */
static inline void evidence_keep_foundation(json_t *evidence, const json_t *published) {
    if (json_is_true(json_object_get(published, "chosen")) && !json_object_get(published, "trace") &&
        evidence_field_differs(evidence, published, "foundation"))
        json_object_set(evidence, "foundation", json_object_get(published, "foundation"));
}

/* Whether two functions with different code each have this variant to themselves. Either may be NULL. */
static inline bool evidence_differs(const json_t *first, const json_t *second) {
    bool is_migrated = json_object_get(first, "uses") && json_object_get(second, "uses") &&
                       !(json_object_get(first, "sets") && json_object_get(second, "sets"));
    if (is_migrated ? evidence_field_differs(first, second, "uses") : evidence_files_differ(first, second))
        return true;
    return json_is_true(json_object_get(first, "chosen")) &&
           json_is_true(json_object_get(second, "chosen")) &&
           !evidence_field_differs(first, second, "code_name") &&
           evidence_field_differs(first, second, "code");
}
