#include "dataset.h"

#include <stdlib.h>

#include "builds.h"
#include "canonical.h"
#include "direct.h"
#include "file_lock.h"
#include "sharing.h"
#include "tolerance.h"

status_t dataset_blame(const pc_dataset *dataset, struct slice key, status_t status) {
    if (status == ST_OK)
        return status;
    failure_blame(FORMAT("dataset %s%s%s", QUOTE_TEXT(dataset->name), key.size ? ", key " : "",
                         key.size ? QUOTE(key) : ""));
    return status;
}

status_t dataset_set_config(pc_dataset *dataset, struct slice config, bool read_only) {
    json_auto_t *tolerance = NULL;
    TRY(tolerance_read(config, &tolerance));
    TRY(tolerance_check(dataset->asked_tolerance, tolerance));
    char *copy = slice_duplicate(config);
    if (!copy)
        return fail_memory();
    process_lock();
    if (!dataset->attached) {
        identity_init(&dataset->identity, slice_of_text(dataset->name), config);
        dataset->config = copy;
        dataset->tolerance = json_incref(tolerance);
        dataset->read_only |= read_only;
        dataset->attached = true;
        copy = NULL;
    }
    process_unlock();
    free(copy);
    return ST_OK;
}

static status_t configure(pc_dataset *dataset, const char *json) {
    json_auto_t *parsed = NULL;
    SCOPED_BUFFER config = {0};
    TRY(canonical_parse(slice_of_text(json), &parsed));
    TRY(tolerance_add(&parsed, dataset->asked_tolerance));
    TRY(canonical_write(parsed, &config));
    TRY(dataset_set_config(dataset, buffer_slice(&config), false));
    if (strncmp(dataset->identity.fingerprint, dataset->prefix, strlen(dataset->prefix)) != 0)
        return fail(ST_BAD_ARGUMENT,
                    "the name asks for the variant @%s, but the config gives @%s; drop one of the two",
                    dataset->prefix, dataset->identity.fingerprint);
    return ST_OK;
}

pc_status pc_dataset_new(pc_cache *cache, const char *name, const pc_dataset_options *options,
                         pc_dataset **dataset) {
    *dataset = NULL;
    pc_dataset_options ours;
    TRY(options_copy(&ours, sizeof ours, options));
    if (!(ours.lease_timeout >= 0))
        return fail(ST_BAD_ARGUMENT, "lease_timeout must be a positive number of seconds");
    json_auto_t *tolerance = NULL;
    TRY(tolerance_of_options(ours.tolerance, ours.field_tolerances, &tolerance));
    struct slice bare;
    struct slice prefix;
    TRY(identity_split(slice_of_text(name), &bare, &prefix));
    SCOPED_DATASET *made = calloc(1, sizeof *made);
    if (!made)
        return fail_memory();
    made->cache = cache;
    made->building_lock = -1;
    made->options = ours;
    made->options.config = made->options.field_tolerances = NULL;
    made->asked_tolerance = json_incref(tolerance);
    made->read_only = ours.read_only;
    made->direct_worth_asking = dataset_reads_directly(made);
    slice_copy((uint8_t *)made->name, bare);
    slice_copy((uint8_t *)made->prefix, prefix);
    bool is_private = slice_starts_with(bare, slice_of_text(FILE_DIGESTS_NAME));
    made->is_shared = cache->remote_client && !ours.draft && !is_private;
    hit_tally_init(&made->hits, cache, &made->identity);
    made->builds.is_pinned = prefix.size > 0;
    made->options.unchecked |= cache->ignores_builds;
    if (ours.draft || (cache->ignores_builds && !ours.tag) || is_private)
        builds_ignore(made);
    if (ours.tag && !(made->options.tag = strdup(ours.tag)))
        return fail_memory();
    const char *config = !ours.config && tolerance && !prefix.size ? NO_CONFIG : ours.config;
    if (config)
        TRY(dataset_blame(made, NO_SLICE, configure(made, config)));
    *dataset = made;
    made = NULL;
    return ST_OK;
}

status_t dataset_new(pc_cache *cache, const char *name, const char *config, const char *tag,
                     pc_dataset **dataset) {
    pc_dataset_options options = {.size = sizeof options, .config = config, .tag = tag};
    return pc_dataset_new(cache, name, &options, dataset);
}

void pc_dataset_free(pc_dataset *dataset) {
    if (!dataset)
        return;
    hit_tally_fini(&dataset->hits);
    channel_free(dataset->rebuild_channel);
    lock_release(dataset->building_lock);
    direct_release(dataset->direct);
    owned_free_all(&dataset->builds.lists);
    owned_free_all(&dataset->builds.upstreams);
    free(dataset->builds.project);
    free((void *)dataset->options.tag);
    json_decref(dataset->asked_tolerance);
    json_decref(dataset->tolerance);
    free(dataset->config);
    free(dataset);
}

void dataset_name_in(const pc_dataset *dataset, struct message *request) {
    request->generation = dataset->options.draft;
    request->inspect = dataset->hits.inspects;
    request->name = slice_of_text(dataset->name);
    request->fingerprint = slice_of_text(dataset->attached ? dataset->identity.fingerprint : dataset->prefix);
}

void pc_dataset_inspect(pc_dataset *dataset) {
    dataset->hits.inspects = true;
}

void pc_dataset_hurry(pc_dataset *dataset) {
    dataset->is_hurried = true;
}

void builds_ignore(pc_dataset *dataset) {
    dataset->builds.is_ignored = dataset->options.unchecked = true;
}

void builds_ignore_all(pc_cache *cache) {
    cache->ignores_builds = true;
}

void sharing_keep_local(pc_dataset *dataset) {
    dataset->is_shared = false;
}

void sharing_take_only_traced(pc_dataset *dataset) {
    dataset->takes_only_traced = true;
}

void sharing_pass_over_daemon(pc_dataset *dataset, bool passes) {
    dataset->passes_over_daemon = passes && dataset->is_shared;
}

void sharing_keep_version(pc_dataset *dataset, uint64_t version) {
    dataset->kept_version = version;
}

uint64_t pc_dataset_draft(const pc_dataset *dataset) {
    return dataset->options.draft;
}

const char *pc_dataset_name(const pc_dataset *dataset) {
    return dataset->name;
}

const char *pc_dataset_fingerprint(const pc_dataset *dataset) {
    return dataset->attached ? dataset->identity.fingerprint : NULL;
}

const char *pc_dataset_config(const pc_dataset *dataset) {
    return dataset->attached ? dataset->config : NULL;
}

const json_t *tolerance_of(const pc_dataset *dataset) {
    return dataset->attached ? dataset->tolerance : NULL;
}

double pc_dataset_tolerance(const pc_dataset *dataset) {
    return tolerance_largest(tolerance_of(dataset));
}

bool pc_dataset_read_only(const pc_dataset *dataset) {
    return dataset->attached ? dataset->read_only : dataset->options.read_only;
}
