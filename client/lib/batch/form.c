#include "form.h"

#include <inttypes.h>

#include "axis.h"
#include "cast.h"
#include "field.h"

static const pc_value *numbers_of(const pc_value *part, size_t *count) {
    *count = part->kind == PC_LIST ? part->as.children.count : 1;
    return part->kind == PC_LIST ? part->as.children.items : part;
}

/* The array that the part is or would make, without data. Its dtype is 0 if there is none. */
static pc_array outline_of(const pc_value *part, uint64_t *length) {
    if (part->kind == PC_ARRAY)
        return part->as.array;
    const pc_value *numbers = numbers_of(part, length);
    pc_array array = {.dtype = PC_DTYPE_INT64, .ndim = part->kind == PC_LIST, .shape = length};
    for (size_t i = 0; i < *length && array.dtype; i++)
        if (numbers[i].kind != PC_INT)
            array.dtype = numbers[i].kind == PC_FLOAT ? PC_DTYPE_FLOAT64
                          : part->kind == PC_BOOL     ? PC_DTYPE_BOOL
                                                      : 0;
    return array;
}

static struct formatted describe(unsigned dtype, unsigned ndim) {
    return dtype ? text_format("%s of %u dimensions", pc_dtype_name(dtype), ndim)
                 : text_format("neither an array nor a number");
}

static status_t add_shape(struct form *form, const pc_field *field, const pc_array *array) {
    struct axis chosen = {.index = form->varying - 1U};
    if (field->axis != PC_AXIS_VARYING && array->ndim)
        TRY(axis_of(array, field->axis, &chosen));
    for (size_t i = 0; i < array->ndim; i++) {
        if (array->shape[i] > INT32_MAX)
            return fail(ST_BAD_VALUE, "its axis %zu is too long for a batch", i);
        if (form->count && array->shape[i] != form->shape[i]) {
            if (chosen.index < PC_MAX_DIMENSIONS && chosen.index != i)
                return fail(ST_BAD_VALUE,
                            "its axis %zu has length %" PRIu64 ", where others have %" PRIu64
                            "; only one axis can be padded, "
                            "and that is axis %zu%s",
                            i, array->shape[i], form->shape[i], chosen.index,
                            form->varying ? "" : "; choose another with axis=");
            form->varying = (uint8_t)((chosen.index = i) + 1);
        }
        form->shape[i] = larger(form->shape[i], array->shape[i]);
    }
    return ST_OK;
}

/* Gives the array the dtype that it has in a batch, if that is known already. */
static status_t settle_dtype(const struct form *form, const pc_field *field, bool is_plain, bool is_open,
                             pc_array *array) {
    if (form->cast && !is_open && !cast_is_possible(array->dtype, form->cast))
        return fail(ST_BAD_VALUE, "it is %s, which cannot be cast to the field's dtype, %s",
                    describe(array->dtype, array->ndim).text, pc_dtype_name(form->cast));
    if (form->cast)
        array->dtype = form->cast;
    else if (array->dtype && field->dtype && (is_open || (is_plain && field->dtype == PC_DTYPE_FLOAT64)))
        array->dtype = field->dtype;
    else if (array->dtype && field->dtype && array->dtype != field->dtype && !is_plain)
        return fail(ST_BAD_VALUE, "it is %s, but other values are %s", pc_dtype_name(array->dtype),
                    pc_dtype_name(field->dtype));
    return ST_OK;
}

status_t form_add(struct form *form, const pc_field *field, const pc_value *whole, const pc_value **part) {
    TRY(field_find(whole, field->name, part));
    if (!field->name && whole->kind == PC_DICT)
        return field_advise("the value is a dict", whole);
    uint64_t length;
    pc_array array = outline_of(*part, &length);
    bool is_plain = (*part)->kind != PC_ARRAY && array.dtype != PC_DTYPE_BOOL;
    bool is_open = (*part)->kind == PC_LIST && length == 0;
    if (field->is_listed || (form->is_listed && is_open))
        array.dtype = 0;
    TRY(settle_dtype(form, field, is_plain, is_open, &array));
    if (!form->count || (form->is_open && (!array.dtype || array.ndim == 1))) {
        form->is_listed = !array.dtype;
        form->is_open = is_open;
        form->is_plain = is_plain;
        form->dtype = array.dtype;
        form->ndim = array.ndim;
    } else if (is_open && form->ndim == 1) {
        array.dtype = form->dtype;
    } else if (form->is_plain && is_plain && array.dtype && form->dtype && array.dtype != form->dtype) {
        form->dtype = array.dtype = PC_DTYPE_FLOAT64;
    }
    form->is_plain &= is_plain;
    if (array.dtype != form->dtype || (array.dtype && array.ndim != form->ndim))
        return fail(ST_BAD_VALUE, "it is %s, but the values before it are %s",
                    describe(array.dtype, array.ndim).text, describe(form->dtype, form->ndim).text);
    if (!form->is_listed)
        TRY(add_shape(form, field, &array));
    form->count++;
    return ST_OK;
}

size_t form_axis(const struct form *form, const pc_field *field) {
    if (!form_has_axis(form))
        return 0;
    if (field->axis != PC_AXIS_VARYING)
        return (size_t)(field->axis < 0 ? field->axis + form->ndim : field->axis);
    size_t longest = 0;
    for (size_t i = 1; i < form->ndim; i++)
        longest = form->shape[i] > form->shape[longest] ? i : longest;
    return form->varying ? form->varying - 1U : longest;
}

size_t form_length(const pc_value *part, size_t axis) {
    if (part->kind == PC_LIST)
        return part->as.children.count;
    return part->kind == PC_ARRAY && part->as.array.ndim ? part->as.array.shape[axis] : 1;
}

status_t form_numbers_as_array(const pc_value *part, struct buffer *scratch, pc_array *array) {
    if (part->kind != PC_LIST) {
        *array = (pc_array){.dtype = outline_of(part, &(uint64_t){0}).dtype, .data = &part->as};
        return ST_OK;
    }
    scratch->size = 0;
    uint64_t *room = (uint64_t *)buffer_extend(scratch, (part->as.children.count + 1) * sizeof *room);
    if (room && pc_numbers_as_array(part, room, array))
        return ST_OK;
    buffer_fini(scratch);
    return fail_memory();
}
