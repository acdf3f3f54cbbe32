/* One field out of each of a batch's records, to be measured or padded. */
#include <stdlib.h>

#include "dataset.h"
#include "field.h"

struct pc_selection {
    const pc_dataset *dataset;
    const pc_query *queries;
    size_t count;
    bool shapes_only;
    pc_record **records;
    const pc_value **values;
    uint64_t *numbers; /* for the arrays that are made from lists */
    pc_array arrays[];
};

static status_t blame(const pc_selection *selection, size_t index, status_t status) {
    return dataset_blame(selection->dataset, slice_of_bytes(selection->queries[index].key), status);
}

static status_t read_fields(pc_selection *selection, pc_dataset *dataset, const pc_value *field) {
    const pc_query *queries = selection->queries;
    TRY((selection->shapes_only ? pc_get_shapes : pc_get_many)(dataset, queries, selection->count,
                                                               selection->records));
    /* A single read says why a key is missing. */
    for (size_t i = 0; i < selection->count; i++)
        if (!selection->records[i])
            TRY(pc_get(dataset, queries[i], &selection->records[i]));
    for (size_t i = 0; i < selection->count; i++) {
        const pc_value *whole = pc_record_value(selection->records[i]);
        TRY(blame(selection, i, field_find(whole, field, &selection->values[i])));
        if (selection->values[i]->kind != PC_ARRAY && selection->values[i]->kind != PC_LIST)
            return blame(
                selection, i,
                field_advise(field ? "that field is no array or list" : "the value is no array or list",
                             whole));
    }
    return ST_OK;
}

pc_status pc_selection_new(pc_dataset *dataset, const pc_query *queries, size_t count, const pc_value *field,
                           bool shapes_only, pc_selection **selection) {
    *selection = NULL;
    pc_selection *made = calloc(1, sizeof *made + count * (sizeof(pc_array) + 2 * sizeof(void *)));
    if (!made)
        return fail_memory();
    *made =
        (pc_selection){dataset, queries, count, shapes_only, .records = (pc_record **)(made->arrays + count)};
    made->values = (const pc_value **)(made->records + count);
    status_t status = read_fields(made, dataset, field);
    if (status == ST_OK)
        *selection = made;
    else
        pc_selection_free(made);
    return status;
}

const pc_value *pc_selection_value(const pc_selection *selection, size_t index) {
    return selection->values[index];
}

static size_t words_for(const pc_value *value) {
    return value->kind == PC_LIST ? value->as.children.count + 1 : 0;
}

pc_status pc_selection_measure(pc_selection *selection, int axis, int64_t *lengths, const pc_array **arrays) {
    size_t words = 0;
    for (size_t i = 0; i < selection->count; i++)
        words += words_for(selection->values[i]);
    if (words && !selection->numbers && !(selection->numbers = malloc(words * sizeof *selection->numbers)))
        return fail_memory();
    for (size_t i = 0, at = 0; i < selection->count; at += words_for(selection->values[i++])) {
        const pc_value *value = selection->values[i];
        if (value->kind == PC_ARRAY)
            selection->arrays[i] = value->as.array;
        else if (!pc_numbers_as_array(value, selection->numbers + at, &selection->arrays[i]))
            return blame(selection, i, fail(ST_BAD_VALUE, "only arrays and lists of numbers can be padded"));
    }
    *arrays = selection->shapes_only ? NULL : selection->arrays;
    size_t unfit;
    bool fit = pc_pad_lengths(selection->arrays, selection->count, axis, lengths, &unfit) == ST_OK;
    return fit ? ST_OK : blame(selection, unfit, ST_BAD_VALUE);
}

void pc_selection_free(pc_selection *selection) {
    if (!selection)
        return;
    for (size_t i = 0; i < selection->count; i++)
        pc_record_free(selection->records[i]);
    free(selection->numbers);
    free(selection);
}
