#include "evidence_store.h"

#include "canonical.h"
#include "daemon_calls.h"
#include "refresh.h"
#include "text.h"
#include "variant_list.h"

status_t evidence_read(pc_dataset *dataset, json_t **evidence) {
    *evidence = NULL;
    TRY(dataset_open(dataset, EFFORT_OPTIONAL));
    json_auto_t *entry = NULL;
    TRY(variant_local_entry(dataset->cache, &dataset->identity, &entry));
    SCOPED_SNAPSHOT *snapshot = dataset_snapshot(dataset);
    *evidence = json_incref(
        evidence_prevailing(json_object_get(entry, "evidence"), snapshot ? snapshot->commit.evidence : NULL));
    return ST_OK;
}

static status_t send_evidence(pc_dataset *dataset, const json_t *evidence) {
    SCOPED_BUFFER text = {0};
    canonical_append(&text, evidence);
    TRY(buffer_status(&text));
    if (text.size > MAX_CONFIG_SIZE)
        return fail(ST_BAD_ARGUMENT, "its evidence takes %s; the limit is %s", SIZE_TEXT(text.size),
                    SIZE_TEXT(MAX_CONFIG_SIZE));
    TRY(dataset_attach_to_store(dataset, EFFORT_OPTIONAL));
    SCOPED_CALL call = {.request = {.op = OP_EVIDENCE, .evidence = buffer_slice(&text)},
                        .effort = EFFORT_OPTIONAL};
    return dataset_call_to_store(dataset, &call);
}

status_t variant_set_evidence(pc_dataset *dataset, const json_t *evidence) {
    return dataset_blame(dataset, NO_SLICE, send_evidence(dataset, evidence));
}

status_t evidence_lock(const pc_dataset *dataset, struct lock **lock) {
    return cache_lock(dataset->cache, FORMAT("evidence of %s", dataset->name), dataset->options.lease_timeout,
                      lock);
}

status_t evidence_begin(pc_dataset *dataset, struct lock **lock, json_t **evidence) {
    json_auto_t *found = NULL;
    TRY(evidence_lock(dataset, lock));
    TRY(evidence_read(dataset, &found));
    return (*evidence = found ? json_deep_copy(found) : json_object()) ? ST_OK : fail_memory();
}

status_t evidence_amend(pc_dataset *dataset, const json_t *fields) {
    HELD_LOCK *lock = NULL;
    json_auto_t *evidence = NULL;
    TRY(evidence_begin(dataset, &lock, &evidence));
    if (json_object_update(evidence, (json_t *)fields) != 0)
        return fail_memory();
    return variant_set_evidence(dataset, evidence);
}
