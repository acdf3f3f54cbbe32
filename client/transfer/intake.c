#include "intake.h"

#include <stdlib.h>

#include "coding.h"
#include "following.h"
#include "identity.h"
#include "tally.h"

enum { COMPARED_TOGETHER = 1024 };

static struct intake *intake_of(struct sink *sink) {
    return CONTAINER_OF(sink, struct intake, sink);
}

static void skip(struct sink *sink, const char *place, struct slice key) {
    intake_of(sink)->counts.skipped++;
    /* A file's name says its key already, unless that had to be decoded. */
    if (key.size && !memmem(place, strlen(place), key.data, key.size))
        reporter_say(intake_of(sink)->progress.reporter, "%s: %s: %s", place, QUOTE(key), failure_text());
    else
        reporter_say(intake_of(sink)->progress.reporter, "%s: %s", place, failure_text());
}

static void remark(struct sink *sink, const char *place, const char *text) {
    reporter_say(intake_of(sink)->progress.reporter, "%s: %s", place, text);
}

static status_t pass_on(struct intake *intake, status_t (*send)(pc_batch *batch)) {
    if (intake->discards) {
        pc_batch_free(intake->batch);
        intake->batch = NULL;
    }
    return intake->batch ? send(intake->batch) : ST_OK;
}

static status_t store(struct intake *intake, const char *place, const struct record *entry) {
    if (!intake->batch)
        TRY(pc_batch_new(intake->dataset, &intake->batch));
    status_t status = pc_batch_add_entry(intake->batch, (pc_bytes){entry->start, record_size(entry)});
    if (status == ST_OK && pc_batch_full(intake->batch))
        TRY(pass_on(intake, batch_send));
    intake->counts.stored += status == ST_OK;
    if (status != ST_BAD_VALUE)
        return status;
    failure_set("%s", failure_cause());
    skip(&intake->sink, place, entry->key);
    return ST_OK;
}

static bool same_bytes(struct slice stored, const struct record *entry, const json_t *tolerance) {
    if (!tolerance && slice_equal(stored, record_bytes(entry)))
        return true;
    /* It may be coded, or have the blocks of an earlier format. */
    SCOPED_BUFFER expected = {0};
    if (coding_append_plain(&expected, entry, RECORD_NO_SEED) != ST_OK)
        return false;
    if (coding_round(expected.data, tolerance))
        record_seal(expected.data, RECORD_NO_SEED);
    return slice_equal(stored, buffer_slice(&expected));
}

/* Whether either is compressed does not matter. A stored record keeps its source and its trace where the
 * entry has none. */
static bool is_same(const struct record *entry, pc_query query, const pc_record *stored,
                    const json_t *tolerance) {
    void *bytes = NULL;
    size_t size = 0;
    bool same = stored &&
                entry_pack_traced(query, entry->trace.size ? trace_of(stored) : NO_SLICE,
                                  pc_record_value(stored), &bytes, &size) == PC_OK &&
                same_bytes(slice_of(bytes, size), entry, tolerance);
    free(bytes);
    return same;
}

static status_t compare_waiting(struct intake *intake) {
    struct record entries[COMPARED_TOGETHER];
    pc_query queries[COMPARED_TOGETHER];
    pc_record *stored[COMPARED_TOGETHER];
    size_t count = intake->waiting_count;
    TRY(buffer_status(&intake->waiting));
    TRY(buffer_status(&intake->places));
    struct slice rest = buffer_slice(&intake->waiting);
    for (size_t i = 0; i < count; rest = slice_after(rest, record_size(&entries[i++]))) {
        record_locate(rest, &entries[i]);
        queries[i] = (pc_query){{entries[i].key.data, entries[i].key.size},
                                entries[i].source.size ? (const pc_source *)entries[i].source.data : NULL};
    }
    status_t status = count ? pc_get_many(intake->dataset, queries, count, stored) : ST_OK;
    /* Storing them all again mends a bad one. */
    status = status == ST_CORRUPT ? ST_OK : status;
    const char *place = (const char *)intake->places.data;
    for (size_t i = 0; i < count; i++, place += strlen(place) + 1) {
        if (is_same(&entries[i], queries[i], stored[i], tolerance_of(intake->dataset)))
            intake->counts.unchanged++;
        else if (status == ST_OK)
            status = store(intake, place, &entries[i]);
        pc_record_free(stored[i]);
    }
    intake->waiting.size = intake->waiting_bytes = intake->places.size = intake->waiting_count = 0;
    return status;
}

static status_t remember_failure(struct intake *intake, status_t status) {
    intake->failed |= status != ST_OK;
    return status;
}

static status_t add_new(struct intake *intake, const char *place, struct slice entry) {
    intake->progress.done++;
    intake->progress.bytes += entry.size;
    progress_show(&intake->progress);
    struct record record = {0};
    record_locate(entry, &record);
    if (!intake->compares)
        return remember_failure(intake, store(intake, place, &record));
    buffer_append(&intake->waiting, entry.data, entry.size);
    buffer_append(&intake->places, place, strlen(place) + 1);
    intake->waiting_bytes += record.head_size + record.plain_size;
    bool full = ++intake->waiting_count == COMPARED_TOGETHER || intake->waiting_bytes >= BATCH_BYTES;
    return remember_failure(intake, full ? compare_waiting(intake) : ST_OK);
}

status_t intake_add_entry(struct intake *intake, const char *place, struct slice entry) {
    if (intake->keys_are_distinct)
        return add_new(intake, place, entry);
    struct record record = {0};
    record_locate(entry, &record);
    bool is_new;
    uint64_t first;
    TRY(remember_failure(intake, seen_keys_add(&intake->seen, record.key, record.checksum, &is_new, &first)));
    if (is_new)
        return add_new(intake, place, entry);
    intake->counts.repeated += first == record.checksum;
    if (first != record.checksum) {
        failure_set("this key came earlier with another value, which is kept");
        skip(&intake->sink, place, record.key);
    }
    return ST_OK;
}

static status_t take(struct sink *sink, const char *place, struct slice key, const pc_value *value) {
    void *bytes;
    size_t size;
    if (pc_entry_pack((pc_query){{key.data, key.size}, sink->source}, value, &bytes, &size) != PC_OK) {
        skip(sink, place, NO_SLICE);
        return ST_OK;
    }
    status_t status = intake_add_entry(intake_of(sink), place, slice_of(bytes, size));
    free(bytes);
    return status;
}

status_t intake_init(struct intake *intake, pc_dataset *dataset, bool check_only,
                     const struct reporter *reporter) {
    *intake = (struct intake){
        .sink = {.take = take, .skip = skip, .remark = remark}, .dataset = dataset, .discards = check_only};
    intake->progress = progress_begin(reporter, check_only ? "checking" : "importing", 0);
    uint64_t records = 0;
    if (!check_only)
        TRY(pc_dataset_count(dataset, &records));
    intake->compares = records > 0;
    return ST_OK;
}

status_t intake_flush(struct intake *intake) {
    TRY(remember_failure(intake, compare_waiting(intake)));
    return remember_failure(intake, pass_on(intake, pc_batch_commit));
}

void intake_fini(struct intake *intake) {
    pc_batch_free(intake->batch);
    buffer_fini(&intake->waiting);
    buffer_fini(&intake->places);
    seen_keys_fini(&intake->seen);
}

struct formatted intake_summary(const struct intake_counts *counts, const pc_dataset *dataset) {
    const char *fingerprint = dataset ? pc_dataset_fingerprint(dataset) : NULL;
    const struct tally outcomes[] = {{counts->stored, dataset ? "stored" : "good"},
                                     {counts->unchanged, "unchanged"},
                                     {counts->repeated, "repeated"},
                                     {counts->skipped, "skipped"}};
    struct formatted listed = tally_text("", ", ", outcomes, COUNT_OF(outcomes));
    return text_format("%s%s%.*s%s%s", dataset ? pc_dataset_name(dataset) : "", fingerprint ? "@" : "",
                       SHORT_FINGERPRINT_LENGTH, fingerprint ? fingerprint : "", dataset ? ": " : "",
                       listed.text[0] ? listed.text : "no records");
}
