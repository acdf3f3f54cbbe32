#include "publisher.h"

#include "builds.h"
#include "daemon_view.h"
#include "migration.h"

static void show(void *context, uint64_t records, uint64_t total, uint64_t bytes) {
    struct progress *progress = context;
    progress->done = records;
    progress->total = total;
    progress->bytes = bytes;
    progress_show(progress);
}

struct transfer publisher_transfer(struct progress *progress, const struct reporter *reporter,
                                   const char *activity) {
    *progress = progress_begin(reporter, activity, 0);
    return (struct transfer){reporter ? show : NULL, .context = progress};
}

void publisher_drop_commands(json_t *evidence) {
    const char *tag;
    json_t *head;
    json_object_foreach (json_object_get(evidence, BUILDS_KEY), tag, head)
        json_object_del(head, "command");
}

status_t publisher_own_evidence(pc_cache *cache, const pc_dataset *dataset, json_t **evidence) {
    json_auto_t *entries = NULL;
    TRY(pc_cache_ping(cache));
    TRY(variants_describe(cache, pc_dataset_name(dataset), pc_dataset_fingerprint(dataset), true, &entries));
    json_t *entry = json_array_get(entries, 0);
    /* A node that has found all rows in the remote has nothing but their build. */
    if (json_is_true(json_object_get(entry, "is_hidden")) &&
        !json_object_get(json_object_get(entry, "evidence"), BUILDS_KEY))
        entry = NULL;
    json_t *stored = json_object_get(entry, "evidence");
    json_t *note = json_object_get(entry, "build");
    /* Until a build has migrated it, an old note is all that tells of the files. A recipe stays on its node.
     */
    json_object_del(note, "recipe");
    publisher_drop_commands(stored);
    *evidence =
        json_incref(json_object_get(note, "uses") && !json_object_get(stored, "code") ? note : stored);
    return *evidence ? ST_OK : migration_evidence(cache, entry, evidence);
}

status_t publisher_init(struct publisher *publisher, pc_cache *cache, const pc_dataset *dataset,
                        json_t *evidence, const struct reporter *reporter) {
    *publisher = (struct publisher){.evidence = evidence};
    publisher->push.transfer = publisher_transfer(&publisher->progress, reporter, "publishing");
    if (!evidence)
        TRY(publisher_own_evidence(cache, dataset, &publisher->evidence));
    publisher->push.evidence = publisher->evidence;
    return ST_OK;
}

void publisher_fini(struct publisher *publisher) {
    json_decref(publisher->evidence);
}

status_t publisher_push_builds(pc_cache *cache, pc_dataset *dataset) {
    json_auto_t *evidence = NULL;
    TRY(publisher_own_evidence(cache, dataset, &evidence));
    SCOPED_KEY_LIST *none = NULL;
    TRY(pc_key_list_new(&none));
    return sharing_push(dataset, &(struct push){.keys = none, .evidence = evidence});
}

struct draining {
    pc_cache *cache;
    pc_dataset *dataset;
    struct transfer *total;
};

static status_t publish_queued(void *context) {
    const struct draining *draining = context;
    /* After a rebuild elsewhere this drops the daemon's records, which leaves nothing of the old version to
     * publish. */
    TRY(sharing_renew(draining->dataset));
    SCOPED_PUBLISHER publisher;
    TRY(publisher_init(&publisher, draining->cache, draining->dataset, NULL, NULL));
    publisher.push.only_results = true;
    status_t status = sharing_push(draining->dataset, &publisher.push);
    if (draining->total) {
        draining->total->records += publisher.push.transfer.records;
        draining->total->bytes += publisher.push.transfer.bytes;
    }
    const struct transfer *done = &publisher.push.transfer;
    return status == ST_OK && !done->records && !done->kept ? ST_MISS : status;
}

status_t publisher_drain(pc_cache *cache, pc_dataset *dataset, bool lingers, struct transfer *total) {
    return sharing_publish_results(dataset, lingers, publish_queued,
                                   &(struct draining){cache, dataset, total});
}
