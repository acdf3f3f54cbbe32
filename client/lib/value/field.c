/* The parts of a value. */
#include "field.h"

#include <inttypes.h>

#include "description.h"

enum { LISTED_FIELDS = 20 };

static bool is_key(const pc_value *key, const pc_value *field) {
    if (key->kind != field->kind)
        return false;
    return key->kind == PC_INT ? key->as.integer == field->as.integer
                               : slice_equal(slice_of_bytes(key->as.bytes), slice_of_bytes(field->as.bytes));
}

const pc_value *pc_value_field(const pc_value *value, const pc_value *field) {
    if (!field || !kind_has_children(value->kind))
        return field ? NULL : value;
    const pc_value *items = value->as.children.items;
    size_t count = value->as.children.count;
    if (value->kind != PC_DICT)
        return field->kind == PC_INT && (uint64_t)field->as.integer < count ? &items[field->as.integer]
                                                                            : NULL;
    for (size_t i = 0; i < count; i += 2)
        if (is_key(&items[i], field))
            return &items[i + 1];
    return NULL;
}

static struct formatted name_text(const pc_value *name) {
    if (name->kind == PC_STRING)
        return text_format("%s", QUOTE(slice_of_bytes(name->as.bytes)));
    return name->kind == PC_INT ? text_format("%" PRId64, name->as.integer) : text_format("of that kind");
}

status_t field_advise(const char *complaint, const pc_value *whole) {
    size_t count = kind_has_children(whole->kind) && whole->as.children.items ? whole->as.children.count : 0;
    if (count == 0 || (whole->kind == PC_LIST && whole->as.children.items->kind < PC_ARRAY))
        return fail(ST_BAD_VALUE, "%s; it has no fields", complaint);
    if (whole->kind != PC_DICT)
        return fail(ST_BAD_VALUE, "%s; choose one of its items, 0 to %zu, with field=", complaint, count - 1);
    SCOPED_BUFFER names = {0};
    for (size_t i = 0; i < smaller(count / 2, LISTED_FIELDS); i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", name_text(&whole->as.children.items[2 * i]).text);
    failure_set("%s; choose one of its fields with field=: %s%s", complaint, buffer_text(&names),
                count / 2 > LISTED_FIELDS ? " and more" : "");
    return ST_BAD_VALUE;
}

status_t field_find(const pc_value *whole, const pc_value *name, const pc_value **part) {
    if ((*part = pc_value_field(whole, name)))
        return ST_OK;
    return status_failed(
        field_advise(text_format("the value has no such field as %s", name_text(name).text).text, whole));
}

bool pc_numbers_as_array(const pc_value *value, uint64_t *room, pc_array *array) {
    bool is_list = value->kind == PC_LIST;
    const pc_value *items = is_list ? value->as.children.items : value;
    size_t count = is_list ? value->as.children.count : 1;
    bool real = false;
    for (size_t i = 0; i < count; i++) {
        if (items[i].kind != PC_INT && items[i].kind != PC_FLOAT)
            return false;
        real |= items[i].kind == PC_FLOAT;
    }
    room[0] = count;
    for (size_t i = 0; i < count; i++) {
        double converted = (double)items[i].as.integer;
        memcpy(&room[i + 1], real && items[i].kind == PC_INT ? (const void *)&converted : &items[i].as,
               sizeof *room);
    }
    *array = (pc_array){
        .dtype = real ? PC_DTYPE_FLOAT64 : PC_DTYPE_INT64, .ndim = is_list, .shape = room, .data = room + 1};
    return true;
}
