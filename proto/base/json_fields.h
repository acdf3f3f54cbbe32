/* An object's fields, with "" or 0 for one that is absent or of another type. */
#pragma once

#include <jansson.h>
#include <stdint.h>

static inline const char *field_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static inline uint64_t field_number(const json_t *object, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(object, key));
}
