#include "value_array.h"

#include "files.h"
#include "text.h"

static bool is_named(const pc_value *key, const char *field) {
    if (key->kind == PC_STRING)
        return slice_is(slice_of(key->as.bytes.data, key->as.bytes.size), field);
    return key->kind == PC_INT && strcmp(PATH("%jd", (intmax_t)key->as.integer), field) == 0;
}

static const pc_value *find_field(const pc_value *value, const char *field) {
    bool is_dict = value->kind == PC_DICT;
    for (size_t i = 0; value->kind >= PC_LIST && i < value->as.children.count; i += 1 + is_dict) {
        const pc_value *item = &value->as.children.items[i];
        if (is_named(is_dict ? item : &(pc_value){.kind = PC_INT, .as.integer = (int64_t)i}, field))
            return item + is_dict;
    }
    return NULL;
}

static status_t refuse(const pc_value *value) {
    const pc_value *first =
        value->kind == PC_DICT && value->as.children.count ? value->as.children.items : NULL;
    if (first && first->kind == PC_STRING)
        return fail(ST_BAD_VALUE, "the value is a dict, so choose an array in it, as with --field %s",
                    QUOTE(slice_of(first->as.bytes.data, first->as.bytes.size)));
    return fail(ST_BAD_VALUE, "the value is no array or list of numbers%s",
                value->kind >= PC_LIST ? ", so choose one in it with --field" : "");
}

status_t value_as_array(const pc_value *value, const char *field, struct held_array *held) {
    if (field && !(value = find_field(value, field)))
        return fail(ST_BAD_VALUE, "the value has no field %s", QUOTE_TEXT(field));
    if (value->kind == PC_ARRAY) {
        held->array = value->as.array;
        return ST_OK;
    }
    bool is_list = value->kind == PC_LIST;
    const pc_value *items = is_list ? value->as.children.items : value;
    uint64_t count = is_list ? value->as.children.count : 1;
    bool real = false;
    for (size_t i = 0; i < count; i++) {
        if (items[i].kind != PC_INT && items[i].kind != PC_FLOAT)
            return refuse(value);
        real |= items[i].kind == PC_FLOAT;
    }
    held->storage.size = 0;
    for (size_t i = 0; i < count; i++)
        buffer_append(&held->storage,
                      real && items[i].kind == PC_INT ? (const void *)&(double){(double)items[i].as.integer}
                                                      : &items[i].as,
                      8);
    held_array_describe(held, real ? PC_DTYPE_FLOAT64 : PC_DTYPE_INT64, is_list, &count);
    return buffer_status(&held->storage);
}
