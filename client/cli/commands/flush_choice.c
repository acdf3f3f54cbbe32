#include "flush_choice.h"

#include <sys/stat.h>
#include <unistd.h>

#include "identity.h"
#include "succession.h"
#include "text.h"
#include "variants.h"

double flush_last_use(const json_t *entry) {
    return (double)field_number(entry, "last_used_micros") / 1e6;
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
        bool is_old = filter->only_old && !json_is_true(json_object_get(entry, "is_open")) &&
                      succession_is_replaced(datasets, entry);
        bool goes = flush_last_use(entry) < filter->used_before && (!filter->only_old || is_old);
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
