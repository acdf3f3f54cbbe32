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

/* Takes over `value`. Without memory for a field the whole object becomes NULL, so none is ever left out. */
static inline void field_add(json_t **object, const char *key, json_t *value) {
    if (json_object_set_new(*object, key, value) == 0)
        return;
    json_decref(*object);
    *object = NULL;
}

static inline void field_add_number(json_t **object, const char *key, uint64_t number) {
    field_add(object, key, json_integer((json_int_t)number));
}
