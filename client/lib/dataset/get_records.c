/* The public calls that read records. */
#include <stdlib.h>

#include "axis.h"
#include "fetch_run.h"
#include "field.h"
#include "freshness.h"

pc_record *pc_peek(pc_dataset *dataset, pc_query query) {
    pc_record *record = fetch_copy(dataset, query);
    if (record && freshness_is_known(dataset, &record->layout)) {
        hit_tally_add(&dataset->hits, 1);
        return record;
    }
    pc_record_free(record);
    return NULL;
}

/* As fetch_run(). With `checks` it is for a reader who cannot compute, so a stale record fails it. */
static status_t run(struct fetch *fetch, bool checks) {
    TRY(fetch_run_uncounted(fetch));
    status_t status = ST_OK;
    for (size_t i = 0; checks && status == ST_OK && i < fetch->count; i++)
        status = fetch->records[i] ? freshness_of_record(fetch->dataset, &fetch->records[i]->layout) : ST_OK;
    fetch_end(fetch, status);
    return status;
}

/* A read of blocks follows one of the head, which was checked. */
static status_t get_one(pc_dataset *dataset, pc_query query, enum part part, struct slice blocks,
                        pc_record **record) {
    uint8_t outcome;
    struct fetch fetch = {dataset, &query, 1, part, blocks, .records = record, .outcomes = &outcome};
    TRY(run(&fetch, !blocks.size));
    return fetch_explain(&fetch, 0);
}

pc_status pc_get(pc_dataset *dataset, pc_query query, pc_record **record) {
    return get_one(dataset, query, PART_WHOLE, NO_SLICE, record);
}

static status_t get_all(struct fetch fetch, bool checks) {
    size_t count = fetch.count;
    if (!(fetch.outcomes = malloc(count + 1))) {
        memset((void *)fetch.records, 0, count * sizeof(pc_record *));
        return fail_memory();
    }
    status_t status = run(&fetch, checks);
    const uint8_t *corrupt = status == ST_OK ? memchr(fetch.outcomes, OUTCOME_CORRUPT, count) : NULL;
    if (corrupt) {
        status = fetch_explain(&fetch, (size_t)(corrupt - fetch.outcomes));
        fetch_end(&fetch, status);
    }
    free(fetch.outcomes);
    return status;
}

pc_status pc_get_many(pc_dataset *dataset, const pc_query *queries, size_t count, pc_record **records) {
    return get_all((struct fetch){dataset, queries, count, PART_WHOLE, .records = records}, true);
}

pc_status pc_get_shapes(pc_dataset *dataset, const pc_query *queries, size_t count, pc_record **records) {
    return get_all((struct fetch){dataset, queries, count, PART_HEAD, .records = records}, false);
}

pc_status pc_get_entries(pc_dataset *dataset, const pc_query *queries, size_t count, pc_bytes *entries) {
    memset(entries, 0, count * sizeof *entries);
    pc_record **records = (pc_record **)malloc((count + 1) * sizeof(pc_record *));
    if (!records)
        return fail_memory();
    status_t status = get_all(
        (struct fetch){dataset, queries, count, PART_WHOLE, .stay_as_stored = true, .records = records},
        false);
    /* Each record's memory becomes its entry's. */
    for (size_t i = 0; i < count; i++) {
        if (!records[i])
            continue;
        size_t size = record_size(&records[i]->layout);
        record_seal(records[i]->bytes, RECORD_NO_SEED);
        entries[i] = (pc_bytes){memmove(records[i], records[i]->bytes, size), size};
    }
    free((void *)records);
    return status;
}

pc_status pc_contains(pc_dataset *dataset, const pc_query *queries, size_t count, bool *found) {
    struct fetch fetch = {.dataset = dataset,
                          .queries = queries,
                          .count = count,
                          .part = PART_NONE,
                          .outcomes = malloc(count + 1)};
    status_t status = fetch.outcomes ? fetch_run(&fetch) : fail_memory();
    for (size_t i = 0; i < count; i++)
        found[i] = status == ST_OK && fetch.outcomes[i] == OUTCOME_HIT;
    free(fetch.outcomes);
    return status;
}

/* ---- Part of an array, from only the blocks that hold it ---- */

struct cut {
    pc_value array; /* whose shape lies in the head */
    struct axis axis;
    size_t start, length;
    size_t offset; /* of the array in the payload */
    size_t block_count;
    uint8_t *blocks;
};

static void cut_fini(struct cut *cut) {
    free(cut->blocks);
}

static size_t clamp(int64_t index, size_t length) {
    if (index >= 0)
        return smaller((size_t)index, length);
    return length - smaller(-(size_t)index, length);
}

static size_t run_offset(const struct cut *cut, size_t run) {
    return cut->offset + (run * cut->axis.length + cut->start) * cut->axis.step;
}

static status_t plan(const pc_record *head, const pc_value *field, int64_t start, int64_t stop, int axis,
                     struct cut *cut) {
    const pc_value *value;
    TRY(field_find(&head->value, field, &value));
    if (value->kind != PC_ARRAY)
        return field_advise("only a value or a field that is one array can be sliced", &head->value);
    TRY(axis_of(&value->as.array, axis, &cut->axis));
    cut->array = *value;
    cut->offset = record_array_offset(head, value);
    cut->start = clamp(start, cut->axis.length);
    cut->length = larger(clamp(stop, cut->axis.length), cut->start) - cut->start;
    cut->block_count = record_block_count(&head->layout);
    cut->blocks = scoped_calloc(cut->block_count / 8 + 1, 1);
    if (!cut->blocks)
        return fail_memory();
    axis_mark_blocks(&cut->axis, cut->start, cut->length, &head->layout, cut->offset, cut->blocks);
    return ST_OK;
}

static struct slice block_set(const struct cut *cut) {
    return slice_of(cut->blocks, cut->block_count / 8 + 1);
}

static status_t assemble(const pc_record *part, const struct cut *cut, pc_record **result) {
    size_t size = cut->length * cut->axis.step;
    pc_record *record = record_new(cut->axis.outer * size);
    if (!record)
        return fail_memory();
    const uint8_t *blocks = part->bytes + part->layout.head_size;
    size_t block = 0;
    size_t skipped = 0;
    size_t limit = record_block_limit(&part->layout);
    /* A run's blocks lie together in the part, behind those before it that were read. */
    for (size_t run = 0; size && run < cut->axis.outer; run++) {
        for (; block < run_offset(cut, run) / limit; block++)
            skipped += block_set_has(block_set(cut), block) ? 0 : limit;
        memcpy(record->bytes + run * size, blocks + run_offset(cut, run) - skipped, size);
    }
    record->value = cut->array;
    slice_copy((uint8_t *)record->shape,
               slice_of(cut->array.as.array.shape, cut->array.as.array.ndim * sizeof *record->shape));
    record->shape[cut->axis.index] = cut->length;
    record->value.as.array.shape = record->shape;
    record->value.as.array.data = record->bytes;
    *result = record;
    return ST_OK;
}

pc_status pc_get_slice(pc_dataset *dataset, pc_query query, int64_t start, int64_t stop, int axis,
                       pc_record **record) {
    return pc_get_field_slice(dataset, query, NULL, start, stop, axis, record);
}

pc_status pc_get_field_slice(pc_dataset *dataset, pc_query query, const pc_value *field, int64_t start,
                             int64_t stop, int axis, pc_record **record) {
    *record = NULL;
    SCOPED_RECORD *head = NULL;
    TRY(get_one(dataset, query, PART_HEAD, NO_SLICE, &head));
    for (;;) {
        SCOPED(cut_fini) struct cut cut = {0};
        SCOPED_RECORD *part = NULL;
        TRY(dataset_blame(dataset, slice_of_bytes(query.key), plan(head, field, start, stop, axis, &cut)));
        TRY(get_one(dataset, query, PART_HEAD, block_set(&cut), &part));
        if (slice_equal(part->layout.description, head->layout.description) &&
            part->layout.halvings == head->layout.halvings)
            return assemble(part, &cut, record);
        /* The record was replaced between the two reads, and the new head gets a plan of its own. */
        pc_record_free(head);
        head = record_take(&part);
    }
}
