#include "listing.h"

#include <stdlib.h>

#include "commit_log.h"
#include "mirror.h"
#include "names.h"
#include "parallel.h"
#include "text.h"
#include "upgrade.h"

struct survey {
    pc_cache *cache;
    struct remote remote;
    uint64_t scope;
    struct variant_id prefix;
    bool recalls; /* from this node, instead of asking */
    json_t *variants;
    bool is_empty; /* not even a flushed variant is listed */
};

static status_t survey_init(struct survey *survey, pc_cache *cache, const char *address, enum effort effort) {
    *survey = (struct survey){.cache = cache};
    if (address) {
        struct slice name;
        struct slice prefix;
        TRY(identity_split(slice_of_text(address), &name, &prefix));
        survey->prefix =
            remote_id(FORMAT("%.*s", (int)name.size, name.data), address + strlen(address) - prefix.size);
    }
    TRY(hub_reach(cache, effort, &survey->remote));
    survey->scope = cache->hub->home->scope;
    return ST_OK;
}

static struct remote remote_of(const struct survey *survey, const json_t *variant, struct path *folder) {
    struct remote remote = survey->remote;
    remote_identify(&remote, field_text(variant, "name"), field_text(variant, "config"));
    *folder = remote_folder(&remote, survey->scope);
    remote.folder = folder->text;
    return remote;
}

static status_t describe(void *context, size_t index) {
    const struct survey *survey = context;
    json_t *variant = json_array_get(survey->variants, index);
    struct path folder;
    struct remote remote = remote_of(survey, variant, &folder);
    struct edition *edition;
    status_t status =
        survey->recalls ? log_recall(&remote, &edition) : log_read_newest(&remote, NULL, &edition);
    /* One damaged variant must not hide the others, nor keep itself from being flushed. */
    if (status == ST_CORRUPT)
        return json_object_set_new(variant, "damage", json_string(failure_text())) == 0 ? ST_OK
                                                                                        : fail_memory();
    if (status != ST_OK)
        return status == ST_MISS ? ST_OK : status;
    const struct commit *commit = &edition->commit;
    json_t *facts =
        json_pack("{s:I, s:I, s:I, s:I, s:I, s:O?}", "created", (json_int_t)(commit->started / 1000000),
                  "records", (json_int_t)commit->records, "bytes", (json_int_t)commit->bytes, "commits",
                  (json_int_t)commit->number, "fetched_bytes", (json_int_t)mirror_size(folder.text),
                  "evidence", commit->evidence);
    edition_release(edition);
    return json_object_update_new(variant, facts) == 0 ? ST_OK : fail_memory();
}

/* Leaves those that have records. */
static status_t survey_run(struct survey *survey) {
    const struct store *store = &survey->remote.store;
    json_decref(survey->variants);
    survey->variants = survey->recalls ? names_recall(store, survey->prefix.text, survey->scope) : NULL;
    status_t status = survey->recalls ? ST_OK : names_list(store, survey->prefix.text, &survey->variants);
    survey->is_empty = status == ST_OK && !json_array_size(survey->variants);
    if (survey->is_empty && !survey->recalls)
        hub_tell_if_absent(survey->cache, store);
    if (status == ST_OK)
        status = parallel_run((struct parallel){json_array_size(survey->variants), PARALLEL_REQUESTS,
                                                describe, .context = survey},
                              &store->patience);
    for (size_t i = json_array_size(survey->variants); i-- > 0;) {
        const json_t *variant = json_array_get(survey->variants, i);
        if (!field_number(variant, "records") && !json_object_get(variant, "damage"))
            json_array_remove(survey->variants, i);
    }
    return remote_blame(store, status);
}

/* A failure stands only if it is not `is_optional` and this node remembers none either. */
static status_t survey_or_recall(struct survey *survey, pc_cache *cache, bool is_optional) {
    struct failure failure;
    failure_save(&failure, survey_run(survey));
    if ((failure.code == ST_OK && !survey->is_empty) || failure.code == ST_INTERRUPTED)
        return failure_restore(&failure);
    /* What has vanished from the remote is found too, and its first read says so. */
    survey->recalls = true;
    TRY(survey_run(survey));
    status_t status = failure_restore(&failure);
    return is_optional || json_array_size(survey->variants) ? hub_tolerate(cache, status) : status;
}

static status_t choose(const pc_dataset *dataset, const json_t *variants, struct buffer *config) {
    struct buffer others = {0};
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
    buffer_fini(&others);
    return status;
}

status_t listing_choose(pc_dataset *dataset, enum effort effort, struct buffer *config) {
    if (config->size && strlen(dataset->prefix) == FINGERPRINT_LENGTH)
        return ST_OK;
    struct failure unknown;
    failure_save(&unknown, ST_NO_DATASET);
    struct survey survey;
    TRY(survey_init(&survey, dataset->cache,
                    FORMAT("%s%s%s", dataset->name, dataset->prefix[0] ? "@" : "", dataset->prefix),
                    config->size ? EFFORT_OPTIONAL : effort));
    status_t status = survey_or_recall(&survey, dataset->cache, config->size > 0);
    if (status == ST_OK)
        status = choose(dataset, survey.variants, config);
    json_decref(survey.variants);
    return status == ST_OK && !config->size ? fail(ST_NO_DATASET, "%s (the remote %s has none either)",
                                                   unknown.text, QUOTE_TEXT(dataset->cache->hub->url))
                                            : status;
}

static bool comes_before(const json_t *a, const json_t *b) {
    int order = strcmp(field_text(a, "name"), field_text(b, "name"));
    return (order ? order : strcmp(field_text(a, "fingerprint"), field_text(b, "fingerprint"))) < 0;
}

status_t sharing_list(pc_cache *cache, const char *address, bool is_optional, json_t **variants) {
    struct survey survey = {0};
    status_t status = (*variants = json_array()) ? ST_OK : fail_memory();
    if (status == ST_OK && cache->hub)
        status = survey_init(&survey, cache, address, is_optional ? EFFORT_OPTIONAL : EFFORT_PERSIST);
    if (status == ST_OK && cache->hub)
        status = is_optional ? survey_or_recall(&survey, cache, true) : survey_run(&survey);
    for (size_t i = 0; i < json_array_size(survey.variants) && status == ST_OK; i++) {
        json_t *variant = json_array_get(survey.variants, i);
        json_t *config = json_loads(field_text(variant, "config"), JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        size_t place = json_array_size(*variants);
        while (place && comes_before(variant, json_array_get(*variants, place - 1)))
            place--;
        if (json_object_set_new(variant, "config", config ? config : json_null()) != 0 ||
            json_array_insert(*variants, place, variant) != 0)
            status = fail_memory();
    }
    json_decref(survey.variants);
    if (status != ST_OK) {
        json_decref(*variants);
        *variants = NULL;
    }
    return status;
}

status_t sharing_list_queued(pc_cache *cache, json_t **variants) {
    struct survey survey;
    TRY(survey_init(&survey, cache, NULL, EFFORT_PERSIST));
    *variants = names_recall(&survey.remote.store, "", survey.scope);
    for (size_t i = json_array_size(*variants); i-- > 0;) {
        struct path folder;
        struct remote remote = remote_of(&survey, json_array_get(*variants, i), &folder);
        json_auto_t *entry = NULL;
        TRY(hub_local_entry(cache, &remote.identity, &entry));
        uint64_t puts = field_number(entry, "unpublished_puts");
        if (puts && !field_number(entry, "release"))
            cache_log(cache, "dataset %s has %ju put%s that only a push with its name publishes",
                      QUOTE_TEXT(remote.identity.name), (uintmax_t)puts, plural(puts));
        if (!field_number(entry, "unpublished_results") && !upgrade_has_results(folder.text))
            json_array_remove(*variants, i);
    }
    return *variants ? ST_OK : fail_memory();
}

size_t listing_drop_copies(pc_cache *cache, const char *address) {
    struct survey survey;
    if (survey_init(&survey, cache, address, EFFORT_OPTIONAL) != ST_OK)
        return 0;
    json_t *variants = names_recall(&survey.remote.store, survey.prefix.text, survey.scope);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(variants); i++) {
        struct path folder;
        remote_of(&survey, json_array_get(variants, i), &folder);
        count += mirror_clear(folder.text) > 0;
        log_forget(folder.text);
    }
    json_decref(variants);
    return count;
}
