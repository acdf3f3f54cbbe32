/* ESPnet 1's data.json, an utterance at a time, as it can be gigabytes long. Each becomes a dict of its
 * inputs and outputs by their names. */
#include <jansson.h>

#include "bounds.h"
#include "lines.h"
#include "readers.h"
#include "reference.h"
#include "text.h"

#define MAX_UTTERANCE_SIZE (16 * MIB)

enum { MAX_FIELDS = 16 };

struct reading {
    struct sink *sink;
    struct lines text;
    struct resolver resolver;
    struct held_array arrays[MAX_FIELDS];
    pc_value items[2 * MAX_FIELDS];
    size_t count;
    bool has_utterances;
};

static status_t check_shape(const json_t *field, const pc_array *array, size_t dimensions) {
    const json_t *shape = json_object_get(field, "shape");
    for (size_t i = 0; i < smaller(smaller(dimensions, array->ndim), json_array_size(shape)); i++) {
        double said = json_number_value(json_array_get(shape, i));
        if (json_is_number(json_array_get(shape, i)) && said != (double)array->shape[i])
            return fail(
                ST_BAD_VALUE,
                "its axis %zu has length %ju, but \"shape\" says %.15g; the files do not belong together", i,
                (uintmax_t)array->shape[i], said);
    }
    return ST_OK;
}

static status_t read_array(struct reading *reading, const json_t *field, struct held_array *held) {
    const char *ids = json_string_value(json_object_get(field, "tokenid"));
    const char *type = json_string_value(json_object_get(field, "filetype"));
    if (ids) {
        held->storage.size = 0;
        TRY(append_integers(&held->storage, slice_of_text(ids), sizeof(int64_t)));
        TRY(held_array_describe_row(held, PC_DTYPE_INT64));
        return check_shape(field, &held->array, 1);
    }
    if (type && strcmp(type, "mat") != 0 && strcmp(type, "vec") != 0 && strcmp(type, "npy") != 0)
        return fail(ST_BAD_VALUE, "the filetype %s is not supported; mat, vec and npy are", QUOTE_TEXT(type));
    TRY(reference_read(&reading->resolver, slice_of_text(json_string_value(json_object_get(field, "feat"))),
                       held));
    return check_shape(field, &held->array, PC_MAX_DIMENSIONS);
}

static status_t add_field(struct reading *reading, const json_t *field) {
    const char *name = json_string_value(json_object_get(field, "name"));
    if (!name)
        return fail(ST_BAD_VALUE, "an input or output has no name");
    if (reading->count == MAX_FIELDS)
        return fail(ST_BAD_VALUE, "it has more than %d inputs and outputs", MAX_FIELDS);
    for (size_t i = 0; i < reading->count; i++)
        if (strcmp(reading->items[2 * i].as.bytes.data, name) == 0)
            return fail(ST_BAD_VALUE, "two of its inputs and outputs are named %s", QUOTE_TEXT(name));
    struct held_array *held = &reading->arrays[reading->count];
    status_t status = read_array(reading, field, held);
    if (status != ST_OK)
        return blame_file(name, status);
    reading->items[2 * reading->count] = (pc_value){.kind = PC_STRING, .as.bytes = pc_text(name)};
    reading->items[2 * reading->count++ + 1] = (pc_value){.kind = PC_ARRAY, .as.array = held->array};
    return ST_OK;
}

static status_t gather_fields(struct reading *reading, const json_t *utterance) {
    reading->count = 0;
    const json_t *sides[] = {json_object_get(utterance, "input"), json_object_get(utterance, "output")};
    for (size_t side = 0; side < COUNT_OF(sides); side++)
        for (size_t i = 0; i < json_array_size(sides[side]); i++)
            TRY(add_field(reading, json_array_get(sides[side], i)));
    return reading->count ? ST_OK : fail(ST_BAD_VALUE, "it has no input and no output");
}

/* Skips white space, and gives the next character without taking it. */
static status_t peek(struct lines *text, int *c) {
    for (;; text->rest = slice_after(text->rest, 1)) {
        TRY(decoder_fill(&text->decoder, &text->rest, 4096));
        if (text->rest.size == 0)
            return fail(ST_BAD_VALUE, "cut short: its JSON ends too early");
        *c = text->rest.data[0];
        if (*c != ' ' && *c != '\t' && *c != '\r' && *c != '\n')
            return ST_OK;
    }
}

static status_t take_one_of(struct lines *text, const char *allowed, int *c) {
    TRY(peek(text, c));
    if (!*c || !strchr(allowed, *c))
        return fail(ST_BAD_VALUE, "it is no data.json of ESPnet, or is damaged, at %s",
                    QUOTE(slice_of(text->rest.data, smaller(text->rest.size, 40))));
    text->rest = slice_after(text->rest, 1);
    return ST_OK;
}

static status_t take_json(struct lines *text, json_t **value) {
    TRY(peek(text, &(int){0}));
    for (;;) {
        json_error_t error;
        *value = json_loadb((const char *)text->rest.data, text->rest.size,
                            JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &error);
        if (*value) {
            text->rest = slice_after(text->rest, (size_t)error.position);
            return ST_OK;
        }
        /* The window may end inside a word or a character. */
        bool wants_more = (size_t)error.position + 8 >= text->rest.size;
        if (!wants_more || text->decoder.at_end || text->rest.size > MAX_UTTERANCE_SIZE)
            return fail(ST_BAD_VALUE, "%s: %s",
                        wants_more && text->decoder.at_end ? "cut short" : "its JSON is damaged",
                        QUOTE_TEXT(error.text));
        TRY(decoder_fill(&text->decoder, &text->rest, 2 * text->rest.size));
    }
}

/* `visit` has to take the member's value. */
static status_t each_member(struct reading *reading,
                            status_t (*visit)(struct reading *reading, struct slice name)) {
    struct lines *text = &reading->text;
    int c;
    TRY(take_one_of(text, "{", &c));
    TRY(peek(text, &c));
    if (c == '}')
        return take_one_of(text, "}", &c);
    do {
        json_t *name;
        TRY(take_json(text, &name));
        status_t status = take_one_of(text, json_is_string(name) ? ":" : "", &c);
        if (status == ST_OK)
            status = visit(reading, slice_of_text(json_string_value(name)));
        json_decref(name);
        TRY(status);
        TRY(take_one_of(text, ",}", &c));
    } while (c == ',');
    return ST_OK;
}

static status_t read_utterance(struct reading *reading, struct slice key) {
    struct sink *sink = reading->sink;
    json_t *utterance;
    TRY(take_json(&reading->text, &utterance));
    status_t status = ST_OK;
    if (gather_fields(reading, utterance) == ST_OK)
        status =
            sink->take(sink, reading->text.path, key,
                       &(pc_value){.kind = PC_DICT, .as.children = {reading->items, 2 * reading->count}});
    else
        sink->skip(sink, reading->text.path, key);
    json_decref(utterance);
    return status;
}

static status_t read_top(struct reading *reading, struct slice name) {
    if (slice_is(name, "utts")) {
        reading->has_utterances = true;
        return each_member(reading, read_utterance);
    }
    json_t *other;
    TRY(take_json(&reading->text, &other));
    json_decref(other);
    return ST_OK;
}

status_t espnet_json_read(struct sink *sink, const char *path) {
    struct reading reading = {.sink = sink, .resolver = {.sink = sink, .list = path}};
    status_t status = lines_init(&reading.text, path);
    if (status == ST_OK)
        status = each_member(&reading, read_top);
    if (status == ST_OK && !reading.has_utterances)
        status = fail(ST_BAD_VALUE, "it has no \"utts\", so it is no data.json of ESPnet");
    if (status == ST_OK && peek(&reading.text, &(int){0}) == ST_OK)
        status = fail(ST_BAD_VALUE, "more text follows its JSON, as when two files were joined");
    for (size_t i = 0; i < MAX_FIELDS; i++)
        held_array_fini(&reading.arrays[i]);
    resolver_fini(&reading.resolver);
    lines_fini(&reading.text);
    return status;
}
