#include "column_fill.h"

#include <stdlib.h>

#include "description.h"
#include "pad.h"

enum { STREAMED_SIZE = 2 << 20 };

status_t column_fill_measure(struct column_fill *fill, pc_record *const *records, size_t count,
                             size_t *unfit) {
    fill->form = (struct form){0};
    for (*unfit = 0; *unfit < count; ++*unfit)
        TRY(form_add(&fill->form, fill->field, &records[*unfit]->value, &fill->parts[*unfit]));
    return ST_OK;
}

static bool has_array(const pc_value *value) {
    for (size_t i = 0; kind_has_children(value->kind) && i < value->as.children.count; i++)
        if (has_array(&value->as.children.items[i]))
            return true;
    return value->kind == PC_ARRAY;
}

bool column_fill_lists_arrays(const struct column_fill *fill) {
    for (size_t i = 0; fill->form.is_listed && i < fill->form.count; i++)
        if (has_array(fill->parts[i]))
            return true;
    return false;
}

/* Packing copies the values out of their records. */
static status_t list_values(const struct column_fill *fill) {
    size_t count = fill->form.count;
    pc_value *items = malloc((count + 1) * sizeof *items);
    if (!items)
        return fail_memory();
    for (size_t i = 0; i < count; i++)
        items[i] = *fill->parts[i];
    void *bytes;
    size_t size;
    status_t status =
        pc_value_pack(&(pc_value){.kind = PC_LIST, .as.children = {items, count}}, &bytes, &size);
    if (status == ST_OK)
        status = pc_value_unpack((pc_bytes){bytes, size}, &fill->column->values);
    free(bytes);
    free(items);
    return status;
}

status_t column_fill_begin(struct column_fill *fill, struct column_pool *pool, pc_room room) {
    const struct form *form = &fill->form;
    pc_array row = {.dtype = form->dtype, .ndim = form->ndim, .shape = form->shape};
    fill->axis = form_axis(form, fill->field);
    fill->row_size = form->is_listed ? 0 : pc_array_count(&row) * pc_dtype_size(form->dtype);
    if (form_has_axis(form))
        TRY(pc_pad_element(&fill->field->padding, form->dtype, fill->element));
    fill->pads_with_zero =
        memcmp(fill->element, (uint8_t[sizeof fill->element]){0}, sizeof fill->element) == 0;
    pc_column *column = fill->column = column_new(pool, form->count, form->count * fill->row_size, room);
    if (!column)
        return fail_memory();
    for (size_t i = 0; form_has_axis(form) && i < form->count; i++)
        ((int64_t *)column->lengths)[i] = (int64_t)form_length(fill->parts[i], fill->axis);
    column->lengths = form_has_axis(form) ? column->lengths : NULL;
    if (form->is_listed)
        return list_values(fill);
    column->array.dtype = form->dtype;
    column->array.ndim = form->ndim + 1;
    uint64_t *shape = (uint64_t *)column->array.shape;
    shape[0] = form->count;
    memcpy(shape + 1, form->shape, sizeof form->shape);
    return ST_OK;
}

static uint8_t *row_start(const struct column_fill *fill, size_t row) {
    return (uint8_t *)fill->column->array.data + row * fill->row_size;
}

uint8_t *column_fill_place_for_payload(const struct column_fill *fill, size_t row, const pc_record *record) {
    const pc_value *part = fill->parts[row];
    struct axis axis;
    bool fits = form_has_axis(&fill->form) && part->kind == PC_ARRAY &&
                axis_of(&part->as.array, (int)fill->axis, &axis) == ST_OK &&
                axis.outer * axis.length * axis.step == record->layout.plain_size &&
                (axis.outer == 1 || record->layout.plain_size == fill->row_size);
    return fits ? row_start(fill, row) : NULL;
}

void column_fill_row(const struct column_fill *fill, size_t row, const pc_record *record,
                     const uint8_t *payload) {
    if (fill->row_size == 0)
        return;
    const pc_value *part = fill->parts[row];
    uint8_t *to = row_start(fill, row);
    struct padding padding = {
        slice_of(fill->pads_with_zero ? NULL : fill->element, pc_dtype_size(fill->form.dtype)),
        fill->row_size * fill->form.count >= STREAMED_SIZE};
    size_t filled = record->layout.plain_size;
    struct axis runs;
    if (part->kind != PC_ARRAY) {
        form_write_numbers(&fill->form, part, to);
        filled = form_length(part, 0) * padding.element.size;
    } else if (payload != to) {
        const uint8_t *data = payload + record_array_offset(record, part);
        if (part->as.array.ndim && axis_of(&part->as.array, (int)fill->axis, &runs) == ST_OK)
            pad_row(to, data, &runs, fill->form.shape[fill->axis], padding);
        else
            memcpy(to, data, padding.element.size);
        filled = fill->row_size;
    }
    pad_fill(to + filled, fill->row_size - filled, padding);
}
