/* Reads part of an array, from only the blocks that hold it. */
#include <stdlib.h>

#include "axis.h"
#include "decode.h"
#include "fetch.h"
#include "field.h"

struct cut {
    pc_value array; /* whose shape lies in the head */
    struct axis axis;
    size_t start, length;
    size_t offset; /* of the array in the payload */
    size_t block_count;
    uint8_t *blocks;
};

static status_t fetch_part(pc_dataset *dataset, const pc_query *query, struct slice blocks,
                           pc_record **record) {
    uint8_t outcome;
    struct fetch fetch = {.dataset = dataset,
                          .queries = query,
                          .count = 1,
                          .part = PART_HEAD,
                          .blocks = blocks,
                          .records = record,
                          .outcomes = &outcome,
                          .is_plain = !blocks.size};
    TRY(fetch_run(&fetch));
    return fetch_explain(&fetch, 0);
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
    cut->blocks = calloc(cut->block_count / 8 + 1, 1);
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
    pc_record *head = NULL;
    status_t status = fetch_part(dataset, &query, NO_SLICE, &head);
    while (status == ST_OK && !*record) {
        struct cut cut = {0};
        pc_record *part = NULL;
        status =
            dataset_blame(dataset, slice_of_bytes(query.key), plan(head, field, start, stop, axis, &cut));
        if (status == ST_OK)
            status = fetch_part(dataset, &query, block_set(&cut), &part);
        /* If the record was replaced between the two reads, the new head gets a plan of its own. */
        if (status == ST_OK && slice_equal(part->layout.description, head->layout.description) &&
            part->layout.halvings == head->layout.halvings)
            status = assemble(part, &cut, record);
        pc_record_free(head);
        head = part;
        free(cut.blocks);
    }
    pc_record_free(head);
    return status;
}
