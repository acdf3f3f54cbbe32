#include "json_reader.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "json_numbers.h"
#include "text.h"

/* The functions here give NULL or false for bad syntax and for a lack of memory alike. */
struct reader {
    struct slice rest;
    bool out_of_memory;
    bool as_python;
    bool saw_python; /* so Jansson would blame the wrong place for an error */
};

static bool had_memory(struct reader *reader, bool had) {
    reader->out_of_memory |= !had;
    return had;
}

static json_t *made(struct reader *reader, json_t *value) {
    had_memory(reader, value != NULL);
    return value;
}

static bool take(struct reader *reader, const char *word) {
    bool found = slice_starts_with(reader->rest, slice_of_text(word));
    reader->rest = slice_after(reader->rest, found ? strlen(word) : 0);
    return found;
}

/* Takes one of `set` and gives its position there, or -1. */
static int take_one_of(struct reader *reader, const char *set) {
    const char *found = reader->rest.size && reader->rest.data[0] ? strchr(set, reader->rest.data[0]) : NULL;
    reader->rest = slice_after(reader->rest, found != NULL);
    return found ? (int)(found - set) : -1;
}

static bool take_run_of(struct reader *reader, const char *set) {
    size_t before = reader->rest.size;
    while (take_one_of(reader, set) >= 0)
        ;
    return reader->rest.size < before;
}

static bool take_token(struct reader *reader, const char *token) {
    take_run_of(reader, " \t\r\n");
    return take(reader, token);
}

static bool take_code_unit(struct reader *reader, uint32_t *unit) {
    *unit = 0;
    for (int i = 0; i < 4; i++) {
        int digit = take_one_of(reader, "0123456789abcdefABCDEF");
        if (digit < 0)
            return false;
        *unit = *unit << 4 | (uint32_t)(digit < 16 ? digit : digit - 6);
    }
    return true;
}

static bool take_escape(struct reader *reader, uint32_t *c) {
    int simple = take_one_of(reader, "\"\\/bfnrt");
    if (simple >= 0) {
        *c = (uint8_t)"\"\\/\b\f\n\r\t"[simple];
        return true;
    }
    if (!take(reader, "u") || !take_code_unit(reader, c))
        return false;
    if (*c < 0xd800 || *c > 0xdfff)
        return true;
    uint32_t low;
    if (*c >= 0xdc00 || !take(reader, "\\u") || !take_code_unit(reader, &low) || low < 0xdc00 || low > 0xdfff)
        return false;
    *c = 0x10000 + ((*c - 0xd800) << 10) + (low - 0xdc00);
    return true;
}

/* After the opening quote. */
static bool take_string(struct reader *reader, struct buffer *text) {
    for (;;) {
        uint32_t c = 0;
        reader->rest = slice_after(reader->rest, utf8_decode(reader->rest, &c));
        if (c == '"')
            return had_memory(reader, !text->failed);
        if (c < 0x20 || (c == '\\' && !take_escape(reader, &c)))
            return false;
        utf8_append(text, c);
    }
}

static json_t *read_string(struct reader *reader) {
    struct buffer text = {0};
    json_t *string =
        take_string(reader, &text) ? made(reader, json_stringn_nocheck(buffer_text(&text), text.size)) : NULL;
    buffer_fini(&text);
    return string;
}

static json_t *made_as_python(struct reader *reader, json_t *value) {
    reader->saw_python = true;
    return made(reader, value);
}

static json_t *make_integer(struct reader *reader, const char *text) {
    errno = 0;
    long long integer = strtoll(text, NULL, 10);
    if (!errno)
        return made(reader, json_integer(integer));
    bool is_allowed = reader->as_python && strlen(text) <= MAX_INTEGER_DIGITS;
    return is_allowed ? made_as_python(reader, json_numbers_integer(text)) : NULL;
}

static json_t *make_real(struct reader *reader, const char *text) {
    double real = text_read_real(text, NULL);
    if (isfinite(real))
        return made(reader, json_real(real));
    return reader->as_python ? made_as_python(reader, json_numbers_float(real < 0 ? "-inf" : "inf")) : NULL;
}

static json_t *read_number(struct reader *reader) {
    static const char digits[] = "0123456789";
    static const char *const words[][2] = {{"NaN", "nan"}, {"Infinity", "inf"}, {"-Infinity", "-inf"}};
    for (size_t i = 0; reader->as_python && i < COUNT_OF(words); i++)
        if (take(reader, words[i][0]))
            return made_as_python(reader, json_numbers_float(words[i][1]));
    struct slice start = reader->rest;
    take(reader, "-");
    if (!take(reader, "0") && !take_run_of(reader, digits))
        return NULL;
    bool has_fraction = take(reader, ".");
    if (has_fraction && !take_run_of(reader, digits))
        return NULL;
    bool has_exponent = take_one_of(reader, "eE") >= 0;
    if (has_exponent)
        take_one_of(reader, "+-");
    if (has_exponent && !take_run_of(reader, digits))
        return NULL;
    char *text = slice_duplicate(slice_of(start.data, start.size - reader->rest.size));
    if (!text)
        return made(reader, NULL);
    json_t *number = has_fraction || has_exponent ? make_real(reader, text) : make_integer(reader, text);
    free(text);
    return number;
}

static json_t *read_value(struct reader *reader, unsigned depth);

static bool read_item(struct reader *reader, json_t *array, unsigned depth) {
    json_t *item = read_value(reader, depth);
    return item && had_memory(reader, json_array_append_new(array, item) == 0);
}

static bool read_field(struct reader *reader, json_t *object, unsigned depth) {
    struct buffer key = {0};
    bool named = take_token(reader, "\"") && take_string(reader, &key) && take_token(reader, ":") &&
                 strlen(buffer_text(&key)) == key.size && !json_object_get(object, buffer_text(&key));
    json_t *value = named ? read_value(reader, depth) : NULL;
    bool added =
        value && had_memory(reader, json_object_set_new_nocheck(object, buffer_text(&key), value) == 0);
    buffer_fini(&key);
    return added;
}

/* Takes over `container`. */
static json_t *read_members(struct reader *reader, json_t *container, const char *end, unsigned depth) {
    bool sound = had_memory(reader, container != NULL);
    for (bool first = true; sound && !take_token(reader, end); first = false)
        sound = (first || take(reader, ",")) &&
                (json_is_array(container) ? read_item : read_field)(reader, container, depth + 1);
    if (sound)
        return container;
    json_decref(container);
    return NULL;
}

static json_t *read_value(struct reader *reader, unsigned depth) {
    if (depth == JSON_PARSER_MAX_DEPTH)
        return NULL;
    if (take_token(reader, "{"))
        return read_members(reader, json_object(), "}", depth);
    if (take(reader, "["))
        return read_members(reader, json_array(), "]", depth);
    if (take(reader, "\""))
        return read_string(reader);
    if (take(reader, "true"))
        return json_true();
    if (take(reader, "false"))
        return json_false();
    return take(reader, "null") ? json_null() : read_number(reader);
}

static status_t explain(const struct reader *reader, struct slice text) {
    if (reader->out_of_memory)
        return fail_memory();
    if (reader->saw_python) {
        size_t line = 1;
        for (size_t i = 0; i < text.size - reader->rest.size; i++)
            line += text.data[i] == '\n';
        return fail(ST_BAD_ARGUMENT, "line %zu: a fault or a repeated name before %s", line,
                    reader->rest.size ? QUOTE(slice_of(reader->rest.data, smaller(reader->rest.size, 20)))
                                      : "the end");
    }
    json_error_t error;
    json_decref(json_loadb(text.size ? (const char *)text.data : "", text.size,
                           JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error));
    return fail(ST_BAD_ARGUMENT, "line %d: %s", error.line, QUOTE_TEXT(error.text));
}

static status_t parse(struct slice text, bool as_python, json_t **value) {
    struct reader reader = {.rest = text, .as_python = as_python};
    *value = read_value(&reader, 0);
    take_token(&reader, "");
    if (*value && reader.rest.size == 0)
        return ST_OK;
    json_decref(*value);
    *value = NULL;
    return explain(&reader, text);
}

status_t json_reader_parse(struct slice text, json_t **value) {
    return parse(text, false, value);
}

status_t json_reader_parse_python(struct slice text, json_t **value) {
    return parse(text, true, value);
}
