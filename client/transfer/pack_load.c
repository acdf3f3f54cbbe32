#include "pack_load.h"

#include "builds.h"
#include "clock.h"
#include "evidence_match.h"
#include "migration.h"
#include "publisher.h"
#include "tolerance.h"
#include "variants.h"

static status_t store(const struct pack_file *files, size_t count, pc_dataset *dataset,
                      const struct reporter *reporter, struct intake_counts *counts) {
    struct intake intake;
    status_t status = intake_init(&intake, dataset, false, reporter);
    intake.keys_are_distinct = count == 1;
    for (size_t i = 0; i < count; i++)
        intake.progress.total += files[i].count;
    for (size_t i = 0; i < count && status == ST_OK; i++)
        status = pack_file_read(&files[i], &intake);
    *counts = intake.counts;
    intake_fini(&intake);
    return status;
}

/* Gives no draft if the dataset has records, or is another user's. */
static status_t begin_if_empty(pc_dataset *dataset, const struct reporter *reporter, pc_dataset **draft) {
    for (bool said = false;; said = true) {
        uint64_t records;
        TRY(pc_dataset_count(dataset, &records));
        status_t status = records ? ST_OK : pc_rebuild_begin(dataset, NULL, draft);
        if (status != ST_BUSY)
            return status == ST_DENIED ? ST_OK : status;
        if (!said)
            reporter_say(reporter, "%s", failure_text());
        clock_sleep_ms(100);
    }
}

static status_t load(const struct pack_file *files, size_t count, pc_dataset *dataset,
                     const struct reporter *reporter, struct intake_counts *counts) {
    pc_dataset *draft = NULL;
    TRY(begin_if_empty(dataset, reporter, &draft));
    if (draft) {
        status_t status = store(files, count, draft, reporter, counts);
        if (status == ST_OK)
            status = pc_rebuild_commit_if_empty(draft);
        pc_dataset_free(draft);
        if (status != ST_BUSY)
            return status;
    }
    TRY(pack_check(files, count, reporter));
    return store(files, count, dataset, reporter, counts);
}

static status_t load_builds(const struct pack_file *files, size_t count, pc_dataset *dataset) {
    json_auto_t *joined = json_object();
    for (size_t i = 0; i < count; i++)
        TRY(heads_join(joined, files[i].evidence));
    if (!json_object_size(joined))
        return ST_OK;
    HELD_LOCK *lock = NULL;
    json_auto_t *heads = NULL;
    TRY(builds_begin(dataset, &lock, &heads));
    for (size_t i = 0; i < count; i++)
        TRY(pack_file_store_pieces(&files[i], dataset));
    status_t status = builds_store(dataset, json_object_get(joined, BUILDS_KEY));
    return status == ST_DENIED ? ST_OK : status;
}

status_t pack_load(pc_cache *cache, const struct pack_file *files, size_t count, pc_dataset *dataset,
                   const struct reporter *reporter, struct intake_counts *counts) {
    /* With a tolerance added, the values are no longer those that the pack's evidence speaks of. */
    json_auto_t *tolerance = NULL;
    TRY(tolerance_read(slice_of_text(files->config), &tolerance));
    bool is_as_packed = tolerance_equal(tolerance, tolerance_of(dataset));
    const json_t *evidence = is_as_packed ? files->evidence : NULL;
    uint64_t records;
    json_auto_t *own = NULL;
    TRY(pc_dataset_count(dataset, &records));
    TRY(publisher_own_evidence(cache, dataset, &own));
    if (records && evidence_differs(own, evidence))
        return fail(ST_BAD_VALUE,
                    "%s was made by other code or state than the records of %s@%s here, so nothing was "
                    "loaded; flush those first",
                    QUOTE_TEXT(files->path), pc_dataset_name(dataset), pc_dataset_fingerprint(dataset));
    for (size_t i = count; i-- > 0;) {
        const json_t *packed = is_as_packed ? files[i].evidence : NULL;
        TRY(migration_note_pack(dataset, files[i].is_old_format, &packed));
        evidence = packed;
    }
    TRY(load(files, count, dataset, reporter, counts));
    json_auto_t *joined = json_deep_copy(records && own ? own : evidence);
    for (size_t i = 0; i < count; i++)
        evidence_join_sets(joined, files[i].evidence);
    json_object_del(joined, BUILDS_KEY);
    json_object_del(own, BUILDS_KEY);
    bool is_news = evidence && !json_equal(joined, own);
    status_t status = is_news ? variant_set_evidence(dataset, joined) : ST_OK;
    TRY(status == ST_DENIED ? ST_OK : status);
    return is_as_packed ? load_builds(files, count, dataset) : ST_OK;
}
