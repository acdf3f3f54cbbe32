/* Goes through the heads of the records of some fields. */
#include <stdlib.h>

#include "builds.h"
#include "check.h"
#include "decode.h"
#include "form.h"
#include "freshness.h"
#include "loader_steps.h"

struct surveying {
    struct field_survey *surveys;
    struct form *forms;
    size_t count;
    size_t done; /* keys */
};

/* Until an axis varies, all lengths are alike, and which they are is open. */
static void settle_lengths(int32_t *lengths, size_t count, uint64_t length) {
    for (size_t i = 0; i < count; i++)
        lengths[i] = lengths[i] < 0 ? -1 : (int32_t)length;
}

static status_t add_record(struct surveying *surveying, const pc_record *record) {
    size_t at = surveying->done++;
    for (size_t i = 0; i < surveying->count; i++) {
        struct form *form = &surveying->forms[i];
        struct form before = *form;
        int32_t *lengths = surveying->surveys[i].lengths;
        const pc_value *part = NULL;
        if (record)
            TRY(form_add(form, &surveying->surveys[i].field, pc_record_value(record), &part));
        if (form->varying && !before.varying)
            settle_lengths(lengths, at, before.shape[form->varying - 1]);
        lengths[at] = !record ? -1 : form->varying ? (int32_t)form_length(part, form->varying - 1U) : 0;
    }
    return ST_OK;
}

static status_t add_some(struct surveying *surveying, const pc_key_list *keys, size_t count) {
    pc_dataset *dataset = surveying->surveys->field.dataset;
    pc_query queries[KEYS_AT_ONCE];
    pc_record *records[KEYS_AT_ONCE];
    key_list_queries(keys, surveying->done, count, queries);
    TRY(patience_check(&dataset->cache->patience));
    TRY(pc_get_shapes(dataset, queries, count, records));
    status_t status = ST_OK;
    for (size_t i = 0; i < count; i++) {
        if (status == ST_OK && records[i] && !dataset->batches.checker)
            status = freshness_of_record(dataset, &records[i]->layout);
        bool is_usable = status == ST_OK && records[i] && checker_admits(dataset, &records[i]->layout, true);
        if (status == ST_OK)
            status = dataset_blame(dataset, slice_of_bytes(queries[i].key),
                                   add_record(surveying, is_usable ? records[i] : NULL));
        pc_record_free(records[i]);
    }
    return status;
}

static status_t settle_field(struct field_survey *survey, const struct form *form, size_t key_count) {
    pc_field *field = &survey->field;
    survey->is_open = form->is_plain && !form->cast && form->dtype == PC_DTYPE_INT64;
    survey->ndim = form_has_axis(form) ? form->ndim : 0;
    memcpy(survey->shape, form->shape, sizeof form->shape);
    field->dtype = form->is_open ? field->dtype : form->dtype;
    if (!form_has_axis(form)) {
        field->is_listed |= form->is_listed;
        return ST_OK;
    }
    size_t axis = form_axis(form, field);
    if (!form->varying)
        settle_lengths(survey->lengths, key_count, form->shape[axis]);
    field->axis = (int)axis;
    uint8_t element[16];
    return dataset_blame(field->dataset, NO_SLICE, pc_pad_element(&field->padding, form->dtype, element));
}

status_t fields_survey(struct field_survey *surveys, size_t count, const pc_key_list *keys) {
    SCOPED_MEMORY struct form *forms = scoped_calloc(count, sizeof *forms);
    if (!forms)
        return fail_memory();
    struct surveying surveying = {surveys, forms, .count = count};
    pc_dataset *dataset = surveys->field.dataset;
    for (size_t i = 0; i < count; i++)
        forms[i].cast = surveys[i].cast;
    TRY(dataset->batches.checker ? ST_OK : builds_look_ahead(dataset, keys));
    /* The first few go through the socket, which brings the table for the rest. */
    for (size_t left; (left = pc_key_list_count(keys) - surveying.done);)
        TRY(add_some(&surveying, keys, smaller(left, smaller(surveying.done + 1, KEYS_AT_ONCE))));
    for (size_t i = 0; i < count; i++)
        TRY(settle_field(&surveys[i], &forms[i], surveying.done));
    return ST_OK;
}

pc_status pc_field_survey(pc_field *field, const pc_key_list *keys, int32_t *lengths) {
    struct field_survey survey = {.field = *field};
    survey.lengths = lengths;
    status_t status = fields_survey(&survey, 1, keys);
    *field = survey.field;
    return status;
}
