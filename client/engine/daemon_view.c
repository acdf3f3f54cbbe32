#include "daemon_view.h"

#include <stdlib.h>

#include "builds.h"
#include "identity.h"
#include "scoped_handles.h"
#include "sharing.h"
#include "variants.h"

status_t view_status(pc_cache *cache, json_t **status) {
    TRY(pc_cache_ping(cache));
    return view_status_patiently(cache, status);
}

status_t view_status_patiently(pc_cache *cache, json_t **status) {
    char *text;
    TRY(pc_cache_status(cache, &text));
    *status = json_loads(text, JSON_ALLOW_NUL, NULL);
    free(text);
    return *status ? ST_OK : fail(ST_PROTOCOL, "the daemon's status is not JSON");
}

status_t view_dataset(pc_cache *cache, const char *name, pc_dataset **dataset) {
    return view_build(cache, name, NULL, dataset);
}

status_t view_build(pc_cache *cache, const char *name, const char *tag, pc_dataset **dataset) {
    TRY(pc_dataset_new(
        cache, name, &(pc_dataset_options){.size = sizeof(pc_dataset_options), .tag = tag, .unchecked = true},
        dataset));
    pc_dataset_inspect(*dataset);
    if (!tag)
        builds_ignore(*dataset);
    status_t status = pc_dataset_attach(*dataset);
    if (status != ST_OK) {
        pc_dataset_free(*dataset);
        *dataset = NULL;
    }
    return status;
}

static status_t fail_only_remote(const char *name) {
    return fail(ST_NO_DATASET,
                "dataset %s is only in the remote, and this command works on a node's own records; "
                "`phonocache pull` checks "
                "the remote's, and `flush --everywhere` drops them",
                QUOTE_TEXT(name));
}

status_t view_unknown(pc_cache *cache, const char *name) {
    pc_dataset *dataset = NULL;
    status_t status = view_dataset(cache, name, &dataset);
    pc_dataset_free(dataset);
    if (status == ST_OK && pc_cache_remote(cache))
        return fail_only_remote(name);
    return status == ST_OK ? fail(ST_NO_DATASET, "dataset %s has only just been created", QUOTE_TEXT(name))
                           : status;
}

json_t *view_find(const json_t *status, const char *name, const char *fingerprint) {
    const json_t *datasets = json_object_get(status, "datasets");
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        json_t *entry = json_array_get(datasets, i);
        if (strcmp(field_text(entry, "name"), name) == 0 &&
            strcmp(field_text(entry, "fingerprint"), fingerprint) == 0)
            return entry;
    }
    return NULL;
}

status_t view_entry(pc_cache *cache, const pc_dataset *dataset, json_t **entry) {
    json_auto_t *entries = NULL;
    TRY(pc_cache_ping(cache));
    TRY(variants_describe(cache, pc_dataset_name(dataset), pc_dataset_fingerprint(dataset), true, &entries));
    json_t *found = json_array_get(entries, 0);
    *entry = json_is_true(json_object_get(found, "is_hidden")) ? NULL : json_incref(found);
    return ST_OK;
}

status_t view_local_entry(pc_cache *cache, const pc_dataset *dataset, json_t **entry) {
    TRY(view_entry(cache, dataset, entry));
    if (!*entry && pc_cache_remote(cache))
        return fail_only_remote(pc_dataset_name(dataset));
    return *entry ? ST_OK
                  : fail(ST_NO_DATASET, "dataset %s was flushed meanwhile",
                         QUOTE_TEXT(pc_dataset_name(dataset)));
}

status_t view_add_remote(pc_cache *cache, json_t *status, const char *address) {
    json_t *variants;
    if (!pc_cache_remote(cache))
        return ST_OK;
    TRY(sharing_list(cache, address, true, &variants));
    for (size_t i = 0; i < json_array_size(variants); i++)
        builds_report_published(json_array_get(variants, i));
    SCOPED_BUFFER url = {0};
    text_append_printable(&url, slice_of_text(pc_cache_remote(cache)));
    json_t *remote = json_pack("{s:s, s:o}", "url", buffer_text(&url), "datasets", variants);
    return json_object_set_new(status, "remote", remote) == 0 ? ST_OK : fail_memory();
}

const json_t *view_own_recipe(const json_t *entry) {
    const json_t *recipe = json_object_get(json_object_get(entry, "build"), "recipe");
    return json_is_object(recipe) && json_is_true(json_object_get(entry, "own_build")) ? recipe : NULL;
}

status_t view_point_children(const pc_cache *cache) {
    const char *directory = pc_cache_directory(cache);
    const char *remote = pc_cache_remote(cache);
    bool set = setenv("PHONOCACHE_SOCKET", pc_cache_socket(cache), 1) == 0 &&
               (remote ? setenv("PHONOCACHE_REMOTE", remote, 1) : unsetenv("PHONOCACHE_REMOTE")) == 0 &&
               (directory ? setenv("PHONOCACHE_DIR", directory, 1) : unsetenv("PHONOCACHE_DIR")) == 0;
    return set ? ST_OK : fail_memory();
}

struct formatted view_short_address(const json_t *datasets, size_t index) {
    const json_t *entry = json_array_get(datasets, index);
    const char *name = field_text(entry, "name");
    /* They are sorted by name. */
    bool has_twin = strcmp(name, field_text(json_array_get(datasets, index - 1), "name")) == 0 ||
                    strcmp(name, field_text(json_array_get(datasets, index + 1), "name")) == 0;
    return has_twin ? text_format("%s@%.*s", name, SHORT_FINGERPRINT_LENGTH, field_text(entry, "fingerprint"))
                    : text_format("%s", name);
}

status_t view_select(pc_cache *cache, json_t *status, const char *address) {
    if (!address)
        return ST_OK;
    struct slice name;
    struct slice prefix;
    TRY(identity_split(slice_of_text(address), &name, &prefix));
    json_t *datasets = json_object_get(status, "datasets");
    for (size_t i = json_array_size(datasets); i-- > 0;) {
        const json_t *entry = json_array_get(datasets, i);
        if (!slice_is(name, field_text(entry, "name")) ||
            !slice_starts_with(slice_of_text(field_text(entry, "fingerprint")), prefix))
            json_array_remove(datasets, i);
    }
    bool is_remote = json_array_size(json_object_get(json_object_get(status, "remote"), "datasets"));
    return json_array_size(datasets) || is_remote ? ST_OK : view_unknown(cache, address);
}
