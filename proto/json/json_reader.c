#include "json_reader.h"

#include "json_walk.h"
#include "text.h"

enum { FLAGS = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL };

/* In Jansson's words, unless it would blame one of Python's numbers. */
static status_t explain(const struct json_walk *walk, struct slice text) {
    if (walk->saw_python) {
        size_t line = 1;
        for (size_t i = 0; i < text.size - walk->rest.size; i++)
            line += text.data[i] == '\n';
        return fail(ST_BAD_ARGUMENT, "line %zu: a fault or a repeated name before %s", line,
                    walk->rest.size ? QUOTE(slice_of(walk->rest.data, smaller(walk->rest.size, 20)))
                                    : "the end");
    }
    json_error_t error;
    json_decref(
        json_loadb(text.size ? (const char *)text.data : "", text.size, FLAGS | JSON_DECODE_ANY, &error));
    return fail(ST_BAD_ARGUMENT, "line %d: %s", error.line, QUOTE_TEXT(error.text));
}

static status_t parse(struct slice text, bool as_python, json_t **value) {
    struct json_walk walk = {
        .rest = text, .flags = FLAGS, .complaint = "it is no JSON", .as_python = as_python};
    status_t status = json_walk_take(&walk, NULL, value);
    if (status == ST_OK && (status = json_walk_end(&walk)) == ST_OK)
        return ST_OK;
    json_decref(*value);
    *value = NULL;
    return status == ST_NO_MEMORY ? status : explain(&walk, text);
}

status_t json_reader_parse(struct slice text, json_t **value) {
    return parse(text, false, value);
}

status_t json_reader_parse_python(struct slice text, json_t **value) {
    return parse(text, true, value);
}
