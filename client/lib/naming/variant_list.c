#include "variant_list.h"

#include <stdlib.h>

#include "build_heads.h"
#include "commit_log.h"
#include "evidence_match.h"
#include "mirror.h"
#include "names.h"
#include "parallel.h"
#include "remote_client.h"
#include "sharing.h"
#include "text.h"
#include "variants.h"

struct variant_search {
    pc_cache *cache;
    struct remote remote;
    struct variant_id prefix;
    bool recalls; /* from this node, instead of asking */
    json_t *variants;
    bool is_empty; /* not even a flushed variant is listed */
};

static status_t search_init(struct variant_search *search, pc_cache *cache, const char *address,
                            enum effort effort) {
    *search = (struct variant_search){.cache = cache};
    if (address) {
        struct slice name;
        struct slice prefix;
        TRY(identity_split(slice_of_text(address), &name, &prefix));
        search->prefix =
            remote_id(FORMAT("%.*s", (int)name.size, name.data), address + strlen(address) - prefix.size);
    }
    return remote_client_reach(cache, effort, &search->remote);
}

static void search_fini(struct variant_search *search) {
    json_decref(search->variants);
}

static status_t describe(void *context, size_t index) {
    const struct variant_search *search = context;
    json_t *variant = json_array_get(search->variants, index);
    struct path folder;
    struct remote remote = remote_of_listed(search->remote, variant, &folder);
    SCOPED_SNAPSHOT *snapshot = NULL;
    status_t status =
        search->recalls ? log_recall(&remote, &snapshot) : log_read_newest(&remote, NULL, &snapshot);
    /* One damaged variant must not hide the others, nor keep itself from being flushed. */
    if (status == ST_CORRUPT)
        return json_object_set_new(variant, "damage", json_string(failure_text())) == 0 ? ST_OK
                                                                                        : fail_memory();
    if (status != ST_OK)
        return status == ST_MISS ? ST_OK : status;
    const struct commit *commit = &snapshot->commit;
    json_t *facts =
        json_pack("{s:I, s:I, s:I, s:I, s:I, s:O?}", "created", (json_int_t)(commit->started / 1000000),
                  "records", (json_int_t)commit->records, "bytes", (json_int_t)commit->bytes, "commits",
                  (json_int_t)commit->number, "fetched_bytes", (json_int_t)mirror_size(folder.text),
                  "evidence", commit->evidence);
    return json_object_update_new(variant, facts) == 0 ? ST_OK : fail_memory();
}

/* Leaves those that have records. */
static status_t search_run(struct variant_search *search) {
    const struct store *store = &search->remote.store;
    json_decref(search->variants);
    search->variants = search->recalls ? names_recall(&search->remote, search->prefix.text) : NULL;
    if (!search->recalls)
        TRY(remote_blame(store, names_list(store, search->prefix.text, &search->variants)));
    search->is_empty = !json_array_size(search->variants);
    if (search->is_empty && !search->recalls)
        remote_client_tell_if_absent(search->cache, store);
    status_t status = parallel_run(
        (struct parallel){json_array_size(search->variants), PARALLEL_REQUESTS, describe, .context = search},
        &store->patience);
    for (size_t i = json_array_size(search->variants); i-- > 0;) {
        const json_t *variant = json_array_get(search->variants, i);
        if (!field_number(variant, "records") && !json_object_get(variant, "damage"))
            json_array_remove(search->variants, i);
    }
    return remote_blame(store, status);
}

/* A failure stands only if it is not `is_optional` and this node remembers none either. */
static status_t search_or_recall(struct variant_search *search, bool is_optional) {
    struct failure failure;
    failure_save(&failure, search_run(search));
    if ((failure.code == ST_OK && !search->is_empty) || failure.code == ST_INTERRUPTED)
        return failure_restore(&failure);
    /* What has vanished from the remote is found too, and its first read says so. */
    search->recalls = true;
    TRY(search_run(search));
    status_t status = failure_restore(&failure);
    return is_optional || json_array_size(search->variants) ? remote_client_tolerate(search->cache, status)
                                                            : status;
}

static status_t choose(const pc_dataset *dataset, const json_t *variants, struct buffer *config) {
    SCOPED_BUFFER others = {0};
    for (size_t i = 0; i < json_array_size(variants); i++) {
        const json_t *variant = json_array_get(variants, i);
        if (!config->size)
            buffer_append_text(config, field_text(variant, "config"));
        else if (!slice_is(buffer_slice(config), field_text(variant, "config")))
            buffer_printf(&others, ", @%.*s", SHORT_FINGERPRINT_LENGTH, field_text(variant, "fingerprint"));
    }
    struct identity first;
    identity_init(&first, slice_of_text(dataset->name), buffer_slice(config));
    status_t status = others.size || others.failed
                          ? fail(ST_AMBIGUOUS,
                                 "this node and the remote have several variants of it: @%.*s%s; give the "
                                 "config, or add one of these to the name",
                                 SHORT_FINGERPRINT_LENGTH, first.fingerprint, buffer_text(&others))
                          : ST_OK;
    return status;
}

status_t variant_list_choose(pc_dataset *dataset, enum effort effort, struct buffer *config) {
    if (config->size && strlen(dataset->prefix) == FINGERPRINT_LENGTH)
        return ST_OK;
    struct failure unknown;
    failure_save(&unknown, ST_NO_DATASET);
    SCOPED(search_fini) struct variant_search search = {0};
    TRY(search_init(&search, dataset->cache,
                    FORMAT("%s%s%s", dataset->name, dataset->prefix[0] ? "@" : "", dataset->prefix),
                    config->size ? EFFORT_OPTIONAL : effort));
    TRY(search_or_recall(&search, config->size > 0));
    TRY(choose(dataset, search.variants, config));
    return config->size ? ST_OK
                        : fail(ST_NO_DATASET, "%s (the remote %s has none either)", unknown.text,
                               QUOTE_TEXT(dataset->cache->remote_client->url));
}

static bool comes_before(const json_t *a, const json_t *b) {
    int order = strcmp(field_text(a, "name"), field_text(b, "name"));
    return (order ? order : strcmp(field_text(a, "fingerprint"), field_text(b, "fingerprint"))) < 0;
}

status_t sharing_list(pc_cache *cache, const char *address, bool is_optional, json_t **variants) {
    *variants = NULL;
    SCOPED(search_fini) struct variant_search search = {0};
    if (cache->remote_client) {
        TRY(search_init(&search, cache, address, is_optional ? EFFORT_OPTIONAL : EFFORT_PERSIST));
        TRY(is_optional ? search_or_recall(&search, true) : search_run(&search));
    }
    json_auto_t *sorted = json_array();
    for (size_t i = 0; i < json_array_size(search.variants); i++) {
        json_t *variant = json_array_get(search.variants, i);
        json_t *config = json_loads(field_text(variant, "config"), JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        size_t place = json_array_size(sorted);
        while (place && comes_before(variant, json_array_get(sorted, place - 1)))
            place--;
        if (json_object_set_new(variant, "config", config ? config : json_null()) != 0 ||
            json_array_insert(sorted, place, variant) != 0)
            return fail_memory();
    }
    return (*variants = json_incref(sorted)) ? ST_OK : fail_memory();
}

size_t variant_list_drop_copies(pc_cache *cache, const char *address) {
    struct variant_search search;
    if (search_init(&search, cache, address, EFFORT_OPTIONAL) != ST_OK)
        return 0;
    json_auto_t *variants = names_recall(&search.remote, search.prefix.text);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(variants); i++) {
        struct path folder;
        remote_of_listed(search.remote, json_array_get(variants, i), &folder);
        count += mirror_clear(folder.text) > 0;
        log_forget(folder.text);
    }
    return count;
}

/* ---- The daemon's and the remote's together ---- */

json_t *evidence_prevailing(json_t *local, json_t *published) {
    if (!local || evidence_differs(local, published))
        return published;
    evidence_keep_foundation(local, published);
    return local;
}

static status_t add_published(json_t *entries, json_t *published) {
    json_t *evidence = json_object_get(published, "evidence");
    evidence = json_is_object(evidence) ? evidence : NULL;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        if (!json_equal(json_object_get(entry, "fingerprint"), json_object_get(published, "fingerprint")))
            continue;
        json_t *local = json_object_get(entry, "evidence");
        if (json_object_set_new(entry, "is_published", json_true()) != 0)
            return fail_memory();
        if (evidence_prevailing(local, evidence) == local)
            return heads_join(local, evidence);
        return json_object_update_new(
                   entry, json_pack("{s:O, s:b}", "evidence", evidence, "is_overruled", local != NULL)) == 0
                   ? ST_OK
                   : fail_memory();
    }
    json_t *entry = json_pack(
        "{s:O, s:O, s:O, s:O, s:O*, s:b, s:I}", "name", json_object_get(published, "name"), "fingerprint",
        json_object_get(published, "fingerprint"), "config", json_object_get(published, "config"), "records",
        json_object_get(published, "records"), "evidence", evidence, "is_remote", true, "first_generation",
        (json_int_t)field_number(published, "created") * 1000000);
    return json_array_append_new(entries, entry) == 0 ? ST_OK : fail_memory();
}

status_t variants_list(pc_cache *cache, const char *name, bool persists, json_t **entries) {
    *entries = NULL;
    json_auto_t *local = NULL;
    json_auto_t *published = NULL;
    TRY(variants_describe(cache, name, NULL, persists, &local));
    TRY(sharing_list(cache, name, true, &published));
    for (size_t i = 0; i < json_array_size(published); i++)
        if (!json_object_get(json_array_get(published, i), "damage"))
            TRY(add_published(local, json_array_get(published, i)));
    *entries = json_incref(local);
    return ST_OK;
}
