/* The parts of a value. */
#include "description.h"
#include "public.h"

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
