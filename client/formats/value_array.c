#include "value_array.h"

#include "description.h"

size_t value_field_count(const pc_value *value) {
    return !kind_has_children(value->kind) ? 0 : value->as.children.count / (value->kind == PC_DICT ? 2 : 1);
}

const pc_value *value_field_at(const pc_value *value, size_t index, struct formatted *name) {
    if (value->kind != PC_DICT) {
        *name = text_format("%zu", index);
        return &value->as.children.items[index];
    }
    const pc_value *key = &value->as.children.items[2 * index];
    *name = key->kind == PC_INT
                ? text_format("%jd", (intmax_t)key->as.integer)
                : text_format("%.*s", (int)key->as.bytes.size, (const char *)key->as.bytes.data);
    return key + 1;
}

const pc_value *value_field(const pc_value *value, const char *field) {
    for (size_t i = 0; field && i < value_field_count(value); i++) {
        struct formatted name;
        const pc_value *part = value_field_at(value, i, &name);
        if (strcmp(name.text, field) == 0)
            return part;
    }
    return field ? NULL : value;
}

static status_t refuse(const pc_value *value) {
    const pc_value *first =
        value->kind == PC_DICT && value->as.children.count ? value->as.children.items : NULL;
    if (first && first->kind == PC_STRING)
        return fail(ST_BAD_VALUE, "the value is a dict, so choose an array in it, as with --field %s",
                    QUOTE(slice_of(first->as.bytes.data, first->as.bytes.size)));
    return fail(ST_BAD_VALUE, "the value is no array or list of numbers%s",
                kind_has_children(value->kind) ? ", so choose one in it with --field" : "");
}

status_t value_as_array(const pc_value *value, const char *field, struct held_array *held) {
    if (!(value = value_field(value, field)))
        return fail(ST_BAD_VALUE, "the value has no field %s", QUOTE_TEXT(field));
    if (value->kind == PC_ARRAY) {
        held->array = value->as.array;
        return ST_OK;
    }
    held->storage.size = 0;
    size_t count = value->kind == PC_LIST ? value->as.children.count : 1;
    uint64_t *room = (uint64_t *)buffer_extend(&held->storage, (count + 1) * sizeof *room);
    if (!room)
        return fail_memory();
    return pc_numbers_as_array(value, room, &held->array) ? ST_OK : refuse(value);
}
