#include "canonical.h"

#include <stdio.h>
#include <stdlib.h>

#include "bounds.h"
#include "json_reader.h"
#include "text.h"

static bool too_deep(json_t *value, unsigned depth) {
    if (!json_is_object(value) && !json_is_array(value))
        return false;
    if (depth == MAX_DEPTH)
        return true;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (too_deep(json_array_get(value, i), depth + 1))
            return true;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (too_deep(json_object_iter_value(at), depth + 1))
            return true;
    return false;
}

static status_t check_size(size_t size) {
    if (size > MAX_CONFIG_SIZE)
        return fail(ST_BAD_ARGUMENT, "the config has %zu bytes of JSON; the limit is %zu", size,
                    MAX_CONFIG_SIZE);
    return ST_OK;
}

status_t canonical_parse(struct slice json, json_t **value) {
    TRY(check_size(json.size));
    status_t status = json_reader_parse(json, value);
    if (status == ST_BAD_ARGUMENT)
        return fail(status, "the config is not valid JSON: %s", failure_text());
    TRY(status);
    if (too_deep(*value, 0)) {
        json_decref(*value);
        *value = NULL;
        return fail(ST_BAD_ARGUMENT, "the config is nested more than %d levels deep", MAX_DEPTH);
    }
    return ST_OK;
}

/* Of the first bytes, those that cannot be part of anything to escape. */
static size_t count_plain(struct slice text) {
    static const bool may_escape[256] = {['"'] = true, ['\\'] = true, [0x7f] = true, [0xc2] = true};
    size_t count = 0;
    while (count < text.size && text.data[count] >= 0x20 && !may_escape[text.data[count]])
        count++;
    return count;
}

void canonical_append_string(struct buffer *out, struct slice text) {
    buffer_append_text(out, "\"");
    while (text.size) {
        size_t plain = count_plain(text);
        buffer_append(out, text.data, plain);
        if (!(text = slice_after(text, plain)).size)
            break;
        uint32_t c = 0;
        size_t length = larger(utf8_decode(text, &c), 1);
        if (c == '"' || c == '\\')
            buffer_printf(out, "\\%c", (char)c);
        else if (c < 0x20 || (c >= 0x7f && c <= 0x9f))
            buffer_printf(out, "\\u%04x", c);
        else
            buffer_append(out, text.data, length);
        text = slice_after(text, length);
    }
    buffer_append_text(out, "\"");
}

/* Jansson's spelling of a real differs between its releases, and printf's with the locale. */
static void append_real(struct buffer *out, double real) {
    char text[40];
    for (int precision = 0; precision <= 16; precision++) {
        snprintf(text, sizeof text, "%.*e", precision, real);
        if (strtod(text, NULL) == real)
            break;
    }
    char digits[20] = "";
    int count = 0;
    const char *at = text;
    for (; *at != 'e'; at++)
        if (*at >= '0' && *at <= '9')
            digits[count++] = *at;
    int exponent = (int)strtol(at + 1, NULL, 10);
    static const char zeros[] = "0000000000000000";
    buffer_append_text(out, text[0] == '-' ? "-" : "");
    if (exponent < -4 || exponent >= 16)
        buffer_printf(out, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1, exponent);
    else if (exponent < 0)
        buffer_printf(out, "0.%.*s%s", -exponent - 1, zeros, digits);
    else if (count <= exponent + 1)
        buffer_printf(out, "%s%.*s.0", digits, exponent + 1 - count, zeros);
    else
        buffer_printf(out, "%.*s.%s", exponent + 1, digits, digits + exponent + 1);
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void append_object(struct buffer *out, json_t *object) {
    const char **keys = (const char **)calloc(json_object_size(object) + 1, sizeof *keys);
    if (!keys) {
        out->failed = true;
        return;
    }
    size_t count = 0;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        keys[count++] = json_object_iter_key(at);
    qsort((void *)keys, count, sizeof *keys, compare_keys);
    buffer_append_text(out, "{");
    for (size_t i = 0; i < count; i++) {
        buffer_append_text(out, i ? "," : "");
        canonical_append_string(out, slice_of_text(keys[i]));
        buffer_append_text(out, ":");
        canonical_append(out, json_object_get(object, keys[i]));
    }
    buffer_append_text(out, "}");
    free((void *)keys);
}

void canonical_append(struct buffer *out, const json_t *value) {
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        append_object(out, (json_t *)value);
        break;
    case JSON_ARRAY:
        buffer_append_text(out, "[");
        for (size_t i = 0; i < json_array_size(value); i++) {
            buffer_append_text(out, i ? "," : "");
            canonical_append(out, json_array_get(value, i));
        }
        buffer_append_text(out, "]");
        break;
    case JSON_STRING:
        canonical_append_string(out, slice_of(json_string_value(value), json_string_length(value)));
        break;
    case JSON_INTEGER:
        buffer_printf(out, "%lld", (long long)json_integer_value(value));
        break;
    case JSON_REAL:
        append_real(out, json_real_value(value));
        break;
    case JSON_TRUE:
    case JSON_FALSE:
        buffer_append_text(out, json_is_true(value) ? "true" : "false");
        break;
    case JSON_NULL:
        buffer_append_text(out, "null");
        break;
    }
}

status_t canonical_write(const json_t *value, struct buffer *out) {
    size_t start = out->size;
    canonical_append(out, value);
    TRY(buffer_status(out));
    return check_size(out->size - start);
}

status_t canonical_rewrite(struct slice json, struct buffer *out) {
    json_auto_t *value = NULL;
    TRY(canonical_parse(json, &value));
    return canonical_write(value, out);
}
