/* Goes through the heads of a field's records. */
#include "check.h"
#include "decode.h"
#include "form.h"
#include "freshness.h"

enum { KEYS_AT_ONCE = 512 };

struct survey {
    const pc_field *field;
    struct form form;
    int32_t *lengths;
    size_t done;
};

/* Until an axis varies, all lengths are alike, and which they are is open. */
static void settle_lengths(struct survey *survey, uint64_t length) {
    for (size_t i = 0; i < survey->done; i++)
        survey->lengths[i] = survey->lengths[i] < 0 ? -1 : (int32_t)length;
}

static status_t add_record(struct survey *survey, const pc_record *record) {
    struct form before = survey->form;
    const pc_value *part = NULL;
    if (record)
        TRY(form_add(&survey->form, survey->field, pc_record_value(record), &part));
    size_t varying = survey->form.varying;
    if (varying && !before.varying)
        settle_lengths(survey, before.shape[varying - 1]);
    survey->lengths[survey->done++] = !record ? -1 : varying ? (int32_t)form_length(part, varying - 1) : 0;
    return ST_OK;
}

static status_t add_some(struct survey *survey, const pc_key_list *keys, size_t count) {
    pc_dataset *dataset = survey->field->dataset;
    pc_query queries[KEYS_AT_ONCE];
    pc_record *records[KEYS_AT_ONCE];
    for (size_t i = 0; i < count; i++)
        queries[i] = (pc_query){.key = pc_key_list_at(keys, survey->done + i)};
    TRY(patience_check(&dataset->cache->patience));
    TRY(pc_get_shapes(dataset, queries, count, records));
    status_t status = ST_OK;
    for (size_t i = 0; i < count; i++) {
        if (status == ST_OK && records[i] && !dataset->batches.checker)
            status = freshness_of_record(dataset, &records[i]->layout);
        bool is_usable = status == ST_OK && records[i] && checker_admits(dataset, &records[i]->layout, true);
        if (status == ST_OK)
            status = dataset_blame(dataset, slice_of_bytes(queries[i].key),
                                   add_record(survey, is_usable ? records[i] : NULL));
        pc_record_free(records[i]);
    }
    return status;
}

pc_status pc_field_survey(pc_field *field, const pc_key_list *keys, int32_t *lengths) {
    struct survey survey = {.field = field};
    survey.lengths = lengths;
    TRY(field->dataset->batches.checker ? ST_OK : builds_look_ahead(field->dataset, keys));
    /* The first few go through the socket, which brings the table for the rest. */
    for (size_t left; (left = pc_key_list_count(keys) - survey.done);)
        TRY(add_some(&survey, keys, smaller(left, smaller(survey.done + 1, KEYS_AT_ONCE))));
    const struct form *form = &survey.form;
    field->dtype = form->is_open ? field->dtype : form->dtype;
    if (!form_has_axis(form)) {
        field->is_listed |= form->is_listed;
        return ST_OK;
    }
    size_t axis = form_axis(form, field);
    if (!form->varying)
        settle_lengths(&survey, form->shape[axis]);
    field->axis = (int)axis;
    uint8_t element[16];
    return dataset_blame(field->dataset, NO_SLICE, pc_pad_element(&field->padding, form->dtype, element));
}
