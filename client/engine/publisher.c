#include "publisher.h"

#include <inttypes.h>

#include "checksum.h"
#include "daemon_view.h"
#include "evidence.h"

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

/* phonocache._follow.ledger names and writes them. */
static status_t read_note(void *context, pc_query query, struct buffer *note) {
    struct publisher *publisher = context;
    struct buffer name = {0};
    buffer_append_text(&name, publisher->scope.text);
    buffer_append(&name, query.key.data, query.key.size);
    buffer_append(&name, query.source, query.source ? sizeof *query.source : 0);
    struct digest_text key = checksum_text(pc_source_of((pc_bytes){name.data, name.size}).digest);
    pc_record *record = NULL;
    status_t status =
        name.failed ? fail_memory() : pc_get(publisher->notes, (pc_query){.key = pc_text(key.text)}, &record);
    const pc_value *text =
        record ? pc_value_field(pc_record_value(record), &(pc_value){.kind = PC_INT}) : NULL;
    if (text && text->kind == PC_STRING)
        buffer_append(note, text->as.bytes.data, text->as.bytes.size);
    pc_record_free(record);
    buffer_fini(&name);
    return status == ST_MISS || status == ST_CORRUPT ? ST_OK : status;
}

/* A build's note also says which files its command writes, and which release of a producer has checked every
 * record. */
static status_t stored_evidence(pc_cache *cache, const pc_dataset *dataset, json_t **evidence) {
    json_t *entry;
    TRY(evidence_read(cache, dataset, evidence));
    TRY(view_entry(cache, dataset, &entry));
    const json_t *note = json_object_get(entry, "build");
    const json_t *checked = json_object_get(note, "rechecked");
    json_object_set(*evidence, "writes", json_object_get(note, "writes"));
    if (json_is_true(json_object_get(checked, "all")) && !json_is_true(json_object_get(entry, "precious")))
        json_object_set(*evidence, "revision", json_object_get(checked, "revision"));
    json_decref(entry);
    return ST_OK;
}

status_t publisher_init(struct publisher *publisher, pc_cache *cache, const pc_dataset *dataset,
                        json_t *evidence, const struct reporter *reporter) {
    *publisher = (struct publisher){.evidence = evidence, .push.context = publisher};
    publisher->push.transfer = publisher_transfer(&publisher->progress, reporter, "publishing");
    if (!evidence)
        TRY(stored_evidence(cache, dataset, &publisher->evidence));
    evidence = publisher->evidence;
    publisher->push.evidence = evidence;
    publisher->push.is_doubted = json_is_true(json_object_get(evidence, "foreign"));
    publisher->scope = text_format("%s@%s %" PRIu64 " ", pc_dataset_name(dataset),
                                   pc_dataset_fingerprint(dataset), field_number(evidence, "salt"));
    /* These speak of this node alone. */
    static const char *const local[] = {"salt", "since", "arrived", "shared", "foreign"};
    for (size_t i = 0; i < COUNT_OF(local); i++)
        json_object_del(evidence, local[i]);
    if (!json_is_array(json_object_get(evidence, "patterns")))
        return ST_OK;
    publisher->push.note = read_note;
    return evidence_open_notes(cache, &publisher->notes);
}

void publisher_fini(struct publisher *publisher) {
    json_decref(publisher->evidence);
    pc_dataset_free(publisher->notes);
}

struct draining {
    pc_cache *cache;
    pc_dataset *dataset;
    struct transfer *total;
};

static status_t publish_queued(void *context, const pc_key_list *keys) {
    const struct draining *draining = context;
    /* After a rebuild elsewhere this drops the daemon's records, which leaves nothing of the old version to
     * publish. */
    TRY(sharing_renew(draining->dataset));
    struct publisher publisher;
    status_t status = publisher_init(&publisher, draining->cache, draining->dataset, NULL, NULL);
    publisher.push.keys = keys;
    publisher.push.skips_corrupt = true;
    if (status == ST_OK)
        status = sharing_push(draining->dataset, &publisher.push);
    if (draining->total) {
        draining->total->records += publisher.push.transfer.records;
        draining->total->bytes += publisher.push.transfer.bytes;
    }
    publisher_fini(&publisher);
    return status;
}

status_t publisher_drain(pc_cache *cache, pc_dataset *dataset, bool lingers, struct transfer *total) {
    return sharing_drain(dataset, lingers, publish_queued, &(struct draining){cache, dataset, total});
}
