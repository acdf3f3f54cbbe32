#include "evidence.h"

#include <stdlib.h>

#include "clock.h"
#include "daemon_view.h"

static status_t open_private(pc_cache *cache, const char *config, pc_dataset **ledger) {
    char name[PC_PRIVATE_NAME_SIZE];
    TRY(pc_cache_private_name(cache, name));
    /* A turn may take days. */
    pc_dataset_options options = {.size = sizeof options, .config = config, .lease_timeout = 1e8};
    return pc_dataset_new(cache, name, &options, ledger);
}

static status_t open_ledger(pc_cache *cache, pc_dataset **ledger) {
    return open_private(cache, "{}", ledger);
}

status_t evidence_open_notes(pc_cache *cache, pc_dataset **notes) {
    return open_private(cache, "{\"holds\":\"inputs\"}", notes);
}

static struct formatted key_of(const pc_dataset *dataset) {
    return text_format("evidence %s@%s", pc_dataset_name(dataset), pc_dataset_fingerprint(dataset));
}

status_t evidence_read_key(pc_cache *cache, const char *key, json_t **entry) {
    *entry = NULL;
    pc_dataset *ledger;
    TRY(open_ledger(cache, &ledger));
    pc_record *record = NULL;
    status_t status = pc_get(ledger, (pc_query){.key = pc_text(key)}, &record);
    const pc_value *value = status == ST_OK ? pc_record_value(record) : NULL;
    if (value && value->kind == PC_STRING)
        *entry = json_loadb(value->as.bytes.data, value->as.bytes.size, JSON_ALLOW_NUL, NULL);
    pc_record_free(record);
    pc_dataset_free(ledger);
    return status == ST_MISS || status == ST_CORRUPT ? ST_OK : status;
}

/* Releases the entry. */
static status_t write_entry(pc_cache *cache, const pc_dataset *dataset, json_t *entry) {
    char *text = json_dumps(entry, JSON_COMPACT);
    json_decref(entry);
    pc_dataset *ledger = NULL;
    status_t status = text ? open_ledger(cache, &ledger) : fail_memory();
    if (status == ST_OK)
        status = pc_put(ledger, (pc_query){.key = pc_text(key_of(dataset).text)},
                        &(pc_value){.kind = PC_STRING, .as.bytes = pc_text(text)});
    pc_dataset_free(ledger);
    free(text);
    return status;
}

status_t evidence_read(pc_cache *cache, const pc_dataset *dataset, json_t **entry) {
    json_t *listed;
    *entry = NULL;
    TRY(view_entry(cache, dataset, &listed));
    json_t *uses = json_object_get(json_object_get(listed, "build"), "uses");
    *entry = uses ? json_pack("{s:O}", "uses", uses) : NULL;
    json_decref(listed);
    if (uses)
        return *entry ? ST_OK : fail_memory();
    return evidence_read_key(cache, key_of(dataset).text, entry);
}

status_t evidence_attach(pc_cache *cache, json_t *listed) {
    json_t *entry;
    TRY(evidence_read_key(cache, text_format("evidence %s", view_address(listed).text).text, &entry));
    return entry && json_object_set_new(listed, "evidence", entry) != 0 ? fail_memory() : ST_OK;
}

status_t evidence_adopt(pc_cache *cache, const pc_dataset *dataset, const char *key) {
    json_t *entry;
    TRY(evidence_read_key(cache, key, &entry));
    return entry ? write_entry(cache, dataset, entry) : ST_OK;
}

status_t evidence_note_pack(pc_cache *cache, const pc_dataset *dataset, const json_t *packed) {
    json_t *entry = json_deep_copy(packed);
    if (!entry)
        TRY(evidence_read(cache, dataset, &entry));
    if (!entry)
        return ST_OK;
    if (!packed)
        json_object_del(entry, "uses");
    /* The notes of each record's files stay behind, so a spot check has to vouch for this machine's. */
    json_int_t now = (json_int_t)clock_ns(CLOCK_REALTIME);
    bool has_inputs = json_is_array(json_object_get(entry, "patterns"));
    json_object_set(entry, "arrived", json_object_get(packed, "shared"));
    json_object_update_new(
        entry, json_pack("{s:I, s:I, s:b}", "salt", now, "since", now, "unchecked", has_inputs || !packed));
    return write_entry(cache, dataset, entry);
}

struct turn {
    status_t (*work)(void *context);
    void *context;
    bool is_done;
    struct failure outcome;
};

/* It stores nothing under the key, so the lease passes to the next in line. */
static pc_status take_turn(void *context, const size_t *indices, size_t count, pc_results *results) {
    (void)indices, (void)count, (void)results;
    struct turn *turn = context;
    failure_save(&turn->outcome, turn->work(turn->context));
    turn->is_done = true;
    return PC_INTERRUPTED;
}

status_t evidence_in_turn(pc_cache *cache, const char *key, status_t (*work)(void *context), void *context) {
    pc_dataset *ledger;
    TRY(open_ledger(cache, &ledger));
    struct turn turn = {.work = work, .context = context};
    pc_record *record = NULL;
    status_t status = pc_get_or_compute(ledger, (pc_query){.key = pc_text(key)}, take_turn, &turn, &record);
    pc_record_free(record);
    pc_dataset_free(ledger);
    return turn.is_done ? failure_restore(&turn.outcome) : status == ST_OK ? work(context) : status;
}
