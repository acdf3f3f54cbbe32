#include "flush_choice.h"

#include <sys/stat.h>
#include <unistd.h>

#include "builds.h"
#include "identity.h"
#include "text.h"

double flush_last_use(const json_t *entry) {
    return (double)field_number(entry, "last_used_micros") / 1e6;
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
static bool is_old(const json_t *datasets, const json_t *entry) {
    if (json_is_true(json_object_get(entry, "precious")) || json_is_true(json_object_get(entry, "is_open")))
        return false;
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        const json_t *other = json_array_get(datasets, i);
        if (strcmp(field_text(other, "name"), field_text(entry, "name")) == 0 &&
            field_number(other, "owner") == field_number(entry, "owner") && replaces(other, entry))
            return true;
    }
    return false;
}

static status_t add_description(pc_cache *cache, json_t *entry) {
    json_auto_t *entries = NULL;
    TRY(variants_describe(cache, field_text(entry, "name"), field_text(entry, "fingerprint"), true,
                          &entries));
    return !json_array_size(entries) || json_object_update_missing(entry, json_array_get(entries, 0)) == 0
               ? ST_OK
               : fail_memory();
}

status_t flush_choice_init(struct flush_choice *choice, pc_cache *cache, const struct flush_filter *filter) {
    *choice = (struct flush_choice){.chosen = json_array(), .kept = json_array()};
    struct slice name;
    struct slice prefix = NO_SLICE;
    if (filter->address)
        TRY(identity_split(slice_of_text(filter->address), &name, &prefix));
    /* It could be meant as the variant to keep, or as the one to drop. */
    if (prefix.size && filter->only_old)
        return fail(ST_BAD_ARGUMENT, "--old chooses among the variants of a name, so give %s without the @",
                    QUOTE(name));
    TRY(view_status(cache, &choice->status));
    TRY(view_select(cache, choice->status, filter->address));
    const json_t *datasets = json_object_get(choice->status, "datasets");
    if (prefix.size && json_array_size(datasets) > 1)
        return view_unknown(cache, filter->address);
    for (size_t i = 0; filter->only_old && i < json_array_size(datasets); i++)
        TRY(add_description(cache, json_array_get(datasets, i)));
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        json_t *entry = json_array_get(datasets, i);
        bool goes =
            flush_last_use(entry) < filter->used_before && (!filter->only_old || is_old(datasets, entry));
        if (json_array_append(goes ? choice->chosen : choice->kept, entry) != 0)
            return fail_memory();
    }
    return ST_OK;
}

void flush_choice_fini(struct flush_choice *choice) {
    json_decref(choice->chosen);
    json_decref(choice->kept);
    json_decref(choice->status);
}

/* The daemon's own user may drop anything. Only that user reaches a private daemon, and owns any daemon's
 * directory. */
bool flush_is_allowed(const json_t *status, const json_t *entry) {
    uint64_t uid = field_number(status, "uid");
    struct stat directory;
    return uid == 0 || uid == field_number(entry, "owner") ||
           json_is_true(json_object_get(status, "private")) ||
           (stat(field_text(status, "dir"), &directory) == 0 && directory.st_uid == geteuid());
}
