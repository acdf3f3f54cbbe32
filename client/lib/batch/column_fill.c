#include "column_fill.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cast.h"
#include "decode.h"
#include "description.h"
#include "pad.h"

enum { STREAMED_SIZE = 2 << 20 };

static bool is_cropped(const struct column_fill *fill) {
    return fill->crop && fill->shaping->hop;
}

static bool is_packed(const struct column_fill *fill) {
    return fill->shaping->is_packed && form_has_axis(&fill->form);
}

status_t column_fill_add(struct column_fill *fill, const pc_field *field, const pc_record *record) {
    struct form *form = &fill->form;
    struct cell *cell = &fill->cells[form->count];
    *cell = (struct cell){.record = record};
    TRY(form_add(form, fill->field = field, &record->value, &cell->part));
    if (field->dtype && form->dtype && !form->cast && form->dtype != field->dtype)
        return fail(ST_BAD_VALUE,
                    "it is %s, but other values are %s; give the field a dtype=", pc_dtype_name(form->dtype),
                    pc_dtype_name(field->dtype));
    return ST_OK;
}

static bool has_array(const pc_value *value) {
    for (size_t i = 0; kind_has_children(value->kind) && i < value->as.children.count; i++)
        if (has_array(&value->as.children.items[i]))
            return true;
    return value->kind == PC_ARRAY;
}

bool column_fill_lists_arrays(const struct column_fill *fill, size_t row) {
    return fill->form.is_listed && has_array(fill->cells[row].part);
}

status_t column_fill_check_shaping(const struct column_fill *fill) {
    const pc_shaping *shaping = fill->shaping;
    bool needs_axis = is_cropped(fill) || shaping->has_mask || shaping->length || shaping->multiple_of;
    return needs_axis && !form_has_axis(&fill->form)
               ? fail(ST_BAD_VALUE, "hop, mask, length and multiple_of need arrays, or lists of numbers")
               : ST_OK;
}

size_t column_fill_latest_start(const struct column_fill *fill, size_t row) {
    if (!is_cropped(fill))
        return SIZE_MAX;
    size_t length = form_length(fill->cells[row].part, form_axis(&fill->form, fill->field));
    return (length - smaller(length, fill->crop / fill->shaping->hop)) * fill->shaping->hop;
}

/* Packing copies the values out of their records. */
static status_t list_values(const struct column_fill *fill) {
    size_t count = fill->form.count;
    SCOPED_MEMORY pc_value *items = scoped_calloc(count + 1, sizeof *items);
    if (!items)
        return fail_memory();
    for (size_t i = 0; i < count; i++)
        items[i] = *fill->cells[i].part;
    SCOPED_MEMORY void *bytes = NULL;
    size_t size;
    TRY(pc_value_pack(&(pc_value){.kind = PC_LIST, .as.children = {items, count}}, &bytes, &size));
    return pc_value_unpack((pc_bytes){bytes, size}, &fill->column->values);
}

/* Settles each cell's steps, and the column's `length`. */
static status_t place_cells(struct column_fill *fill, const int64_t *crop_starts, size_t *unfit) {
    const pc_shaping *shaping = fill->shaping;
    size_t most = is_cropped(fill) ? fill->crop / shaping->hop : SIZE_MAX;
    size_t needed = is_cropped(fill) && !is_packed(fill) ? most : 0;
    size_t limit = shaping->length ? shaping->length : INT32_MAX;
    for (*unfit = 0; *unfit < fill->form.count; ++*unfit) {
        struct cell *cell = &fill->cells[*unfit];
        cell->start = is_cropped(fill) ? (size_t)crop_starts[*unfit] / shaping->hop : 0;
        cell->length = smaller(form_length(cell->part, fill->axis), most);
        cell->offset = is_packed(fill) ? needed : 0;
        if ((needed = larger(needed, cell->offset + cell->length)) > limit)
            return fail(ST_BAD_VALUE, "with it the batch has the length %zu, and the limit is %zu", needed,
                        limit);
    }
    *unfit = 0;
    fill->length = shaping->length ? shaping->length : round_up(needed, larger(shaping->multiple_of, 1));
    return ST_OK;
}

static size_t row_count(const struct column_fill *fill) {
    return is_packed(fill) ? 1 : fill->form.count;
}

static size_t column_size(const struct column_fill *fill) {
    return row_count(fill) * fill->outer * fill->length * fill->step;
}

static size_t notes_size(const struct column_fill *fill) {
    size_t count = fill->form.count;
    return 2 * count * sizeof(int64_t) +
           (is_packed(fill) ? fill->length * sizeof(int64_t) + (count + 1) * sizeof(int32_t) : 0) +
           (fill->shaping->has_mask ? row_count(fill) * fill->length : 0);
}

static uint8_t *write_offsets(const struct column_fill *fill, int64_t *positions) {
    int32_t *offsets = (int32_t *)(positions + fill->length);
    size_t end = 0;
    offsets[0] = 0;
    for (size_t row = 0; row < fill->form.count; offsets[++row] = (int32_t)end)
        for (size_t step = 0, length = fill->cells[row].length; step < length; step++)
            positions[end++] = (int64_t)step;
    memset(positions + end, 0, (fill->length - end) * sizeof *positions);
    fill->column->positions = positions;
    fill->column->offsets = offsets;
    return (uint8_t *)(offsets + fill->form.count + 1);
}

/* What says where the column's data are. */
static void write_notes(const struct column_fill *fill, const int64_t *crop_starts, int64_t *notes) {
    size_t count = fill->form.count;
    for (size_t row = 0; row < count; row++)
        notes[row] = (int64_t)fill->cells[row].length;
    fill->column->lengths = notes;
    fill->column->length = fill->length;
    if (is_cropped(fill))
        fill->column->crop_starts = memcpy(notes + count, crop_starts, count * sizeof *notes);
    uint8_t *mask = is_packed(fill) ? write_offsets(fill, notes + 2 * count) : (uint8_t *)(notes + 2 * count);
    if (!fill->shaping->has_mask)
        return;
    fill->column->mask = memset(mask, 0, row_count(fill) * fill->length);
    for (size_t row = 0; row < count; row++)
        memset(mask + (is_packed(fill) ? fill->cells[row].offset : row * fill->length), 1,
               fill->cells[row].length);
}

static void write_shape(const struct column_fill *fill) {
    const struct form *form = &fill->form;
    pc_array *array = &fill->column->array;
    uint64_t *shape = (uint64_t *)array->shape;
    shape[0] = form->count;
    shape += !is_packed(fill);
    memcpy(shape, form->shape, sizeof form->shape);
    shape[fill->axis] = fill->length;
    array->dtype = form->dtype;
    array->ndim = (uint8_t)(form->ndim + !is_packed(fill));
}

status_t column_fill_begin(struct column_fill *fill, const int64_t *crop_starts, struct column_pool *pool,
                           pc_room room, size_t *unfit) {
    const struct form *form = &fill->form;
    struct axis runs = {.outer = !form->is_listed, .step = pc_dtype_size(form->dtype)};
    fill->column = NULL;
    fill->axis = form_axis(form, fill->field);
    TRY(place_cells(fill, crop_starts, unfit));
    if (form_has_axis(form)) {
        TRY(axis_of(&(pc_array){.dtype = form->dtype, .ndim = form->ndim, .shape = form->shape},
                    (int)fill->axis, &runs));
        TRY(pc_pad_element(&fill->field->padding, form->dtype, fill->element));
    }
    fill->outer = runs.outer;
    fill->step = runs.step;
    fill->pads_with_zero =
        memcmp(fill->element, (uint8_t[sizeof fill->element]){0}, sizeof fill->element) == 0;
    void *notes;
    if (!(fill->column = column_new(pool, column_size(fill), room, notes_size(fill), &notes)))
        return fail_memory();
    if (form->is_listed)
        return list_values(fill);
    if (form_has_axis(form))
        write_notes(fill, crop_starts, notes);
    write_shape(fill);
    return ST_OK;
}

/* How the array lies in its payload. A single number counts as one step. */
static struct axis runs_of(const struct column_fill *fill, const pc_array *array) {
    struct axis runs;
    return array->ndim && axis_of(array, (int)fill->axis, &runs) == ST_OK
               ? runs
               : (struct axis){.outer = 1, .length = 1, .step = pc_dtype_size(array->dtype)};
}

void column_fill_mark_blocks(const struct column_fill *fill, size_t row, uint8_t *blocks) {
    const struct cell *cell = &fill->cells[row];
    if (fill->form.is_listed || cell->part->kind != PC_ARRAY)
        return;
    struct axis runs = runs_of(fill, &cell->part->as.array);
    axis_mark_blocks(&runs, cell->start, cell->length, &cell->record->layout,
                     record_array_offset(cell->record, cell->part), blocks);
}

static uint8_t *row_start(const struct column_fill *fill, size_t row) {
    size_t steps = is_packed(fill) ? fill->cells[row].offset : row * fill->outer * fill->length;
    return (uint8_t *)fill->column->array.data + steps * fill->step;
}

uint8_t *column_fill_place_for_payload(const struct column_fill *fill, size_t row) {
    const struct cell *cell = &fill->cells[row];
    bool fits = form_has_axis(&fill->form) && cell->part->kind == PC_ARRAY &&
                cell->part->as.array.dtype == fill->form.dtype &&
                fill->outer * cell->length * fill->step == cell->record->layout.plain_size &&
                (fill->outer == 1 || cell->length == fill->length);
    return fits ? row_start(fill, row) : NULL;
}

static status_t write_row(const struct column_fill *fill, size_t row, const pc_array *array) {
    const struct cell *cell = &fill->cells[row];
    unsigned dtype = fill->form.dtype;
    struct padding padding = {slice_of(fill->pads_with_zero ? NULL : fill->element, pc_dtype_size(dtype)),
                              column_size(fill) >= STREAMED_SIZE};
    struct axis runs = runs_of(fill, array);
    size_t size = cell->length * fill->step;
    bool is_padded = !is_packed(fill) || row + 1 == fill->form.count;
    size_t rest = is_padded ? (fill->length - cell->offset - cell->length) * fill->step : 0;
    uint8_t *to = row_start(fill, row);
    for (size_t run = 0; run < fill->outer; run++, to += fill->length * fill->step) {
        const uint8_t *from = (const uint8_t *)array->data + (run * runs.length + cell->start) * runs.step;
        if (array->dtype == dtype && from != to)
            pad_copy(to, from, size, padding.streams);
        if (array->dtype != dtype &&
            !cast_elements(array->dtype, from, dtype, to, size / padding.element.size))
            return fail(ST_BAD_VALUE, "it has a value that the field's dtype, %s, cannot hold",
                        pc_dtype_name(dtype));
        if (rest)
            pad_fill(to + size, rest, padding);
    }
    return ST_OK;
}

status_t column_fill_row(const struct column_fill *fill, size_t row, const uint8_t *payload,
                         struct buffer *scratch) {
    const struct cell *cell = &fill->cells[row];
    if (column_size(fill) == 0)
        return ST_OK;
    pc_array array;
    if (cell->part->kind == PC_ARRAY) {
        array = cell->part->as.array;
        array.data = payload + record_array_offset(cell->record, cell->part);
    } else {
        TRY(form_numbers_as_array(cell->part, scratch, &array));
    }
    return write_row(fill, row, &array);
}
