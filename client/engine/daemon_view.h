/* How engines and commands reach the daemon and its datasets. Each fails at once if there is no daemon. */
#pragma once

#include "json_fields.h"
#include "phonocache.h"
#include "text.h"

/* The daemon's status. The caller releases it. */
MUST_CHECK status_t view_status(pc_cache *cache, json_t **status);

/* The same, but it waits for a daemon that is restarting. */
MUST_CHECK status_t view_status_patiently(pc_cache *cache, json_t **status);
/* A variant's entry in it, borrowed; or NULL. */
json_t *view_find(const json_t *status, const char *name, const char *fingerprint);

/* Fails as the daemon does for a name that it does not know, with its suggestion. */
MUST_CHECK status_t view_unknown(pc_cache *cache, const char *name);

/* A handle on an existing dataset, by "name" or "name@3fa2". Its reads are no use of the variant. */
MUST_CHECK status_t view_dataset(pc_cache *cache, const char *name, pc_dataset **dataset);
/* The same with the rows of one build, unless `tag` is NULL. */
MUST_CHECK status_t view_build(pc_cache *cache, const char *name, const char *tag, pc_dataset **dataset);

/* The dataset's entry as variants_describe() gives it, for the caller to release; NULL if it is hidden or has
 * none. */
MUST_CHECK status_t view_entry(pc_cache *cache, const pc_dataset *dataset, json_t **entry);

/* The same, but it fails without one, as for a dataset that only the remote has. */
MUST_CHECK status_t view_local_entry(pc_cache *cache, const pc_dataset *dataset, json_t **entry);

/* If the cache has a remote, adds it to the status as {"url", "datasets"}. `address` is as for view_select().
 */
MUST_CHECK status_t view_add_remote(pc_cache *cache, json_t *status, const char *address);

/* Makes this cache the default one of the programs that this one starts. */
MUST_CHECK status_t view_point_children(const pc_cache *cache);

/* The entry's recipe, if this user stored it. */
const json_t *view_own_recipe(const json_t *entry);

/* "name@fingerprint" for an entry of the status. */
static inline struct formatted view_address(const json_t *entry) {
    return text_format("%s@%s", field_text(entry, "name"), field_text(entry, "fingerprint"));
}

/* What the other commands accept for that one of the datasets: its name, and "@3fa2..." if others share it.
 */
struct formatted view_short_address(const json_t *datasets, size_t index);

/* Leaves only the variants of "name" or "name@3fa2" in the status. Fails, with a suggestion, if there is
 * none. NULL leaves all. */
MUST_CHECK status_t view_select(pc_cache *cache, json_t *status, const char *address);
