#include "succession.h"

#include "builds.h"
#include "following.h"
#include "json_fields.h"

static bool is_in_status(const json_t *entry) {
    return !json_is_true(json_object_get(entry, "is_hidden")) &&
           !json_is_true(json_object_get(entry, "is_remote"));
}

/* Of two that were used at one time, the one that was created later. */
static bool is_more_recent(const json_t *entry, const json_t *other) {
    return field_number(entry, "last_used_micros") != field_number(other, "last_used_micros")
               ? field_number(entry, "last_used_micros") > field_number(other, "last_used_micros")
               : field_number(entry, "first_generation") > field_number(other, "first_generation");
}

/* 0 without such a build. A release before 0.3 left only a note. */
static uint64_t last_start(const json_t *entry, bool only_finished) {
    const json_t *note = json_object_get(entry, "build");
    if (json_object_get(json_object_get(entry, "evidence"), BUILDS_KEY) || !json_is_object(note))
        return builds_last_start(entry, only_finished);
    return !only_finished || json_is_true(json_object_get(note, "complete"))
               ? field_number(entry, "first_generation")
               : 0;
}

/* A finished build gives way only to a finished one, and what was computed on demand to whatever is in use.
 */
static bool replaces(const json_t *other, const json_t *entry) {
    if (!last_start(entry, false))
        return is_more_recent(other, entry);
    bool is_finished = last_start(entry, true) > 0;
    if (!is_finished && !field_number(entry, "records"))
        return last_start(other, true) > 0;
    return !builds_left_behind(entry, json_object_get(json_object_get(other, "evidence"), BUILDS_KEY)) &&
           builds_have_same_role(json_object_get(other, "config"), json_object_get(entry, "config")) &&
           last_start(other, is_finished) > last_start(entry, is_finished);
}

/* A user's current variant does not become old because a colleague has run another config since. */
bool succession_is_replaced(const json_t *datasets, const json_t *entry) {
    if (json_is_true(json_object_get(entry, "precious")))
        return false;
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        const json_t *other = json_array_get(datasets, i);
        if (is_in_status(other) && strcmp(field_text(other, "name"), field_text(entry, "name")) == 0 &&
            field_number(other, "owner") == field_number(entry, "owner") && replaces(other, entry))
            return true;
    }
    return false;
}

static status_t mark(json_t *dataset, const json_t *entries) {
    bool is_current = false;
    bool accepts_next = false;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (!json_equal(json_object_get(entry, "fingerprint"), json_object_get(dataset, "fingerprint")))
            continue;
        const json_t *meant = builds_meant_by_settings(entries, entry);
        is_current = meant ? meant == entry : !succession_is_replaced(entries, entry);
        accepts_next = json_is_true(json_object_get(json_object_get(entry, "evidence"), "accepts_next"));
    }
    json_t *marks = json_pack("{s:b, s:b}", "current", is_current, "accepts_next", accepts_next);
    return json_object_update_new(dataset, marks) == 0 ? ST_OK : fail_memory();
}

status_t succession_mark_current(pc_cache *cache, json_t *status) {
    const json_t *datasets = json_object_get(status, "datasets");
    json_auto_t *entries = NULL;
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        json_t *dataset = json_array_get(datasets, i);
        const char *name = field_text(dataset, "name");
        /* They are sorted by name. */
        if (strcmp(name, field_text(json_array_get(datasets, i - 1), "name")) != 0) {
            json_decref(entries);
            TRY(variants_list(cache, name, true, &entries));
        }
        TRY(mark(dataset, entries));
    }
    return ST_OK;
}
