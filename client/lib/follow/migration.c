#include "migration.h"

#include "evidence.h"
#include "evidence_store.h"
#include "fetch_run.h"
#include "stored_keys.h"
#include "text.h"

/* As `NEVER` in _follow/migration/past.py. */
#define TRACE_THAT_NEVER_HOLDS "0f"

static status_t read_ledger(pc_cache *cache, const char *key, json_t **entry) {
    char name[PC_PRIVATE_NAME_SIZE];
    SCOPED_DATASET *ledger = NULL;
    TRY(pc_cache_private_name(cache, name));
    TRY(dataset_new(cache, name, "{}", NULL, &ledger));
    SCOPED_RECORD *record = NULL;
    status_t status = pc_get(ledger, (pc_query){.key = pc_text(key)}, &record);
    const pc_value *value = status == ST_OK ? pc_record_value(record) : NULL;
    if (value && value->kind == PC_STRING)
        *entry = json_loadb(value->as.bytes.data, value->as.bytes.size, JSON_ALLOW_NUL, NULL);
    return status == ST_MISS || status == ST_CORRUPT || status == ST_NO_DATASET ? ST_OK : status;
}

status_t migration_evidence(pc_cache *cache, const json_t *listed, json_t **evidence) {
    *evidence = NULL;
    if (!field_number(listed, "release"))
        return ST_OK;
    TRY(read_ledger(cache,
                    FORMAT("evidence %s@%s", field_text(listed, "name"), field_text(listed, "fingerprint")),
                    evidence));
    if (!*evidence)
        *evidence = json_pack("{s:n, s:b}", "firm", "unchecked", true);
    return *evidence ? ST_OK : fail_memory();
}

/* Only the Python package migrates, so what a command has built is left alone. */
static bool is_for_python(const pc_dataset *dataset) {
    json_auto_t *config = json_loads(dataset->config ? dataset->config : "null", JSON_ALLOW_NUL, NULL);
    return !json_object_get(config, "producer") || strcmp(field_text(config, "producer"), "python") == 0;
}

/* The notes of each record's files stay behind. Release 0.2.0 let the files' times stand in for them in its
 * own packs. A later pack may hold records that those notes knew to be stale. */
static status_t add_pack(json_t *own, const json_t *entry, bool is_old_format) {
    json_auto_t *added = entry ? json_deep_copy(entry) : json_pack("{s:n, s:b}", "firm", "unchecked", true);
    if (json_object_update_new(added, json_pack("{s:i, s:b}", "since", 0, "may_guess", is_old_format)) != 0)
        return fail_memory();
    json_t *packs = json_object_get(own, "packs");
    for (size_t i = 0; i < json_array_size(packs); i++)
        if (json_equal(json_array_get(packs, i), added))
            return ST_OK;
    return json_array_append(packs, added) == 0 ? ST_OK : fail_memory();
}

status_t migration_note_pack(pc_dataset *dataset, bool is_old_format, const json_t **evidence) {
    const json_t *packed = *evidence;
    const json_t *packs = json_object_get(packed, "packs");
    bool is_begun = json_object_get(packed, "verdicts") != NULL;
    bool is_waiting = !is_begun && (packs || json_object_get(packed, "firm"));
    if (!(is_old_format || is_waiting || is_begun) || !is_for_python(dataset))
        return ST_OK;
    HELD_LOCK *lock = NULL;
    json_auto_t *own = NULL;
    uint64_t records;
    TRY(dataset_count_stored(dataset, &records));
    TRY(evidence_begin(dataset, &lock, &own));
    if (is_begun && (!records || json_equal(own, packed))) {
        json_decref(own);
        own = json_deep_copy(packed);
        json_object_del(own, "packs");
    } else {
        if (!json_object_get(own, "packs"))
            json_object_set_new(own, "packs", json_array());
        /* No function has this "firm", as nothing tells how those records stand to the ones here. */
        json_auto_t *unknown = json_pack("{s:s}", "firm", "");
        for (size_t i = 0; !is_begun && i < json_array_size(packs); i++)
            TRY(add_pack(own, json_array_get(packs, i), false));
        if (is_begun || !packs || json_object_get(packed, "firm"))
            TRY(add_pack(own, is_begun ? unknown : packed, is_old_format));
        if (json_is_true(json_object_get(own, "chosen")))
            json_object_set_new(own, "trace", json_string(TRACE_THAT_NEVER_HOLDS));
    }
    *evidence = NULL;
    status_t status = own ? variant_set_evidence(dataset, own) : fail_memory();
    return status == ST_DENIED ? ST_OK : status;
}

status_t migration_refuse(pc_dataset *dataset, const struct function *function) {
    HELD_LOCK *lock = NULL;
    json_auto_t *evidence = NULL;
    enum relation relation;
    struct hex maker;
    TRY(evidence_begin(dataset, &lock, &evidence));
    TRY(evidence_relation(evidence, function, &relation, &maker));
    TRY(evidence_note(evidence, "makers", maker.text, json_false()));
    return variant_set_evidence(dataset, evidence);
}

status_t migration_record(pc_dataset *dataset, pc_query query, pc_record **record, struct buffer *note) {
    *record = NULL;
    SCOPED_RECORD *stored = NULL;
    TRY(fetch_run(&(struct fetch){dataset, &query, 1, .effort = EFFORT_OPTIONAL, .records = &stored,
                                  .outcomes = &(uint8_t){0}}));
    if (!stored || trace_of(stored).size)
        return ST_MISS;
    SCOPED_RECORD *published = NULL;
    if (sharing_get(dataset, query, &published, note) != ST_OK ||
        value_digest_of(published) != value_digest_of(stored))
        note->size = 0;
    *record = record_take(&stored);
    return ST_OK;
}
