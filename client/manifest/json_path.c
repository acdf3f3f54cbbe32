#include "json_path.h"

#include "canonical.h"
#include "json_numbers.h"
#include "lines.h"

static const json_t *find_child(const json_t *parent, struct slice name) {
    int64_t index;
    if (json_is_array(parent))
        return word_is_integer(name, &index) && index >= 0 ? json_array_get(parent, (size_t)index) : NULL;
    json_t *object = (json_t *)parent;
    const json_t *child = name.size ? json_object_getn(object, (const char *)name.data, name.size) : NULL;
    for (void *at = json_object_iter(object); at && !child; at = json_object_iter_next(object, at))
        if (cell_same_name(slice_of_text(json_object_iter_key(at)), name))
            child = json_object_iter_value(at);
    return child;
}

const json_t *json_path_find(const json_t *object, struct slice path) {
    while (object && path.size) {
        const json_t *whole = find_child(object, path);
        const uint8_t *dot = memchr(path.data, '.', path.size);
        if (whole || !dot)
            return whole;
        object = find_child(object, slice_of(path.data, (size_t)(dot - path.data)));
        path = slice_after(path, (size_t)(dot - path.data) + 1);
    }
    return NULL;
}

void json_path_append_value(struct buffer *out, const json_t *value) {
    if (json_is_string(value))
        buffer_append(out, json_string_value(value), json_string_length(value));
    else if (!json_is_null(value) && !json_numbers_is_float(value) &&
             !json_numbers_append_integer(out, value))
        canonical_append(out, value);
}

bool json_path_number(const json_t *value, double *number) {
    *number = json_number_value(value);
    return json_is_number(value) ||
           (json_is_string(value) && text_parse_number(json_string_value(value), number));
}
