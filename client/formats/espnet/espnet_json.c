/* ESPnet 1's data.json, an utterance at a time, as it can be gigabytes long. Each becomes a dict of its
 * inputs and outputs by their names. */
#include "formats.h"
#include "json_walk.h"
#include "lines.h"
#include "reference.h"
#include "text.h"

enum { MAX_FIELDS = 16 };

struct reading {
    struct sink *sink;
    struct lines text;
    struct json_walk walk;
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
    TRY(blame_file(name, read_array(reading, field, held)));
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

static status_t read_utterance(void *context, struct slice key) {
    static const char *const used[] = {"input",   "output",   "name", "shape",
                                       "tokenid", "filetype", "feat", NULL};
    struct reading *reading = context;
    struct sink *sink = reading->sink;
    json_auto_t *utterance = NULL;
    TRY(json_walk_take(&reading->walk, used, &utterance));
    if (utterance && gather_fields(reading, utterance) == ST_OK)
        return sink->take(sink, reading->text.path, key,
                          &(pc_value){.kind = PC_DICT, .as.children = {reading->items, 2 * reading->count}});
    sink->skip(sink, reading->text.path, key);
    return ST_OK;
}

static status_t read_top(void *context, struct slice name) {
    struct reading *reading = context;
    if (!slice_is(name, "utts"))
        return json_walk_skip(&reading->walk);
    reading->has_utterances = true;
    return json_walk_members(&reading->walk, read_utterance, reading);
}

static status_t read_all(struct reading *reading, const char *path) {
    TRY(lines_init(&reading->text, path));
    reading->walk = lines_as_json(&reading->text, 0, "it is no data.json of ESPnet, or is damaged,");
    TRY(json_walk_members(&reading->walk, read_top, reading));
    if (!reading->has_utterances)
        return fail(ST_BAD_VALUE, "it has no \"utts\", so it is no data.json of ESPnet");
    return json_walk_end(&reading->walk);
}

status_t espnet_json_read(struct sink *sink, const char *path) {
    struct reading reading = {.sink = sink, .resolver = {.sink = sink, .list = path}};
    status_t status = read_all(&reading, path);
    for (size_t i = 0; i < MAX_FIELDS; i++)
        held_array_fini(&reading.arrays[i]);
    resolver_fini(&reading.resolver);
    lines_fini(&reading.text);
    return status;
}
