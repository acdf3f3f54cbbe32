#include "inputs.h"

#include "canonical.h"
#include "checksum.h"
#include "json_fields.h"
#include "row_list.h"
#include "text.h"

#define AUDIO "audio"

static bool is_setting(const struct producer *producer, const char *name) {
    return producer->settings && (json_object_get(producer->settings, name) || strcmp(name, "config") == 0);
}

static bool can_fill(const struct inputs *inputs, const struct manifest *manifest,
                     const struct manifest_row *row, const char *name) {
    if (strcmp(name, "text") == 0)
        return manifest_has_text(manifest);
    return (inputs->audio_pattern && strcmp(name, AUDIO) == 0) ||
           manifest_row_find(row, slice_of_text(name), &(struct manifest_column){0});
}

static status_t no_such_column(const struct manifest *manifest, const struct manifest_row *row,
                               const char *name) {
    struct buffer names = {0};
    buffer_append_text(&names, manifest_has_text(manifest) ? "key, text" : "key");
    for (size_t i = 0; i < row->column_count; i++)
        if (!slice_is(row->columns[i].name, "key") && !slice_is(row->columns[i].name, "text"))
            buffer_printf(&names, ", %.*s", (int)row->columns[i].name.size,
                          (const char *)row->columns[i].name.data);
    failure_set("nothing fills the producer's %s: the manifest has %s; name its columns with --columns, or "
                "see --audio and --config",
                QUOTE_TEXT(name), buffer_text(&names));
    buffer_fini(&names);
    return ST_BAD_ARGUMENT;
}

static void bind_column(struct inputs *inputs, struct slice parameter, struct slice column) {
    json_object_setn_new(inputs->bindings, (const char *)parameter.data, parameter.size,
                         json_stringn((const char *)column.data, column.size));
    inputs->uses_key |= slice_is(column, "key");
}

static void bind_everything(struct inputs *inputs, const struct manifest *manifest,
                            const struct manifest_row *row) {
    static const char *const usual[] = {"key", "text", AUDIO};
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (can_fill(inputs, manifest, row, usual[i]))
            bind_column(inputs, slice_of_text(usual[i]), slice_of_text(usual[i]));
}

static status_t bind_parameters(struct inputs *inputs, const struct manifest *manifest,
                                const struct manifest_row *row) {
    const json_t *hello = inputs->producer->hello;
    const json_t *parameters = json_object_get(hello, "parameters");
    const char *unfilled = NULL;
    size_t required = 0;
    for (size_t i = 0; i < json_array_size(parameters); i++) {
        const char *name = field_text(json_array_get(parameters, i), "name");
        bool from_row = can_fill(inputs, manifest, row, name);
        bool needed = json_is_true(json_object_get(json_array_get(parameters, i), "required")) ||
                      json_array_size(parameters) == 1;
        bool from_setting = !from_row && is_setting(inputs->producer, name);
        /* A later JSON line may have a field that this one lacks. */
        if (from_row || ((from_setting || !needed) && strcmp(name, "text") != 0))
            bind_column(inputs, slice_of_text(name), slice_of_text(name));
        if (from_setting)
            continue;
        required += needed;
        unfilled = needed && !from_row ? name : unfilled;
    }
    if (unfilled && (required > 1 || !manifest_has_text(manifest) || strcmp(unfilled, AUDIO) == 0 ||
                     json_object_get(inputs->bindings, "text")))
        return no_such_column(manifest, row, unfilled);
    if (unfilled)
        bind_column(inputs, slice_of_text(unfilled), slice_of_text("text"));
    if (json_is_true(json_object_get(hello, "takes_all")))
        bind_everything(inputs, manifest, row);
    if (inputs->audio_pattern && !json_object_get(inputs->bindings, AUDIO))
        return fail(ST_BAD_ARGUMENT, "--audio fills a parameter named `audio`, and the function has none");
    return json_object_size(inputs->bindings)
               ? ST_OK
               : fail(ST_BAD_ARGUMENT,
                      "the function takes nothing from the manifest; give it a parameter such as `text`");
}

status_t inputs_bind(struct inputs *inputs, const struct manifest *manifest, const struct manifest_row *row) {
    json_decref(inputs->bindings);
    inputs->bindings = json_object();
    if (inputs->producer->type->calls_function)
        return bind_parameters(inputs, manifest, row);
    bind_column(inputs, slice_of_text("text"), slice_of_text("text"));
    return ST_OK;
}

void inputs_fini(struct inputs *inputs) {
    json_decref(inputs->bindings);
}

static status_t expand_pattern(const char *pattern, const struct manifest_row *row, struct buffer *path) {
    TRY(manifest_row_expand(row, "--audio", pattern, false, path));
    bool usable = strlen(buffer_text(path)) == path->size && utf8_valid(buffer_slice(path));
    return usable ? ST_OK
                  : fail(ST_BAD_VALUE, "the audio's path %s is not UTF-8 text", QUOTE(buffer_slice(path)));
}

/* What the function gets, and what of that decides its result: a file's contents in place of its path. */
struct call_record {
    json_t *arguments, *meaning;
    struct buffer *files;
};

static status_t add_audio(const struct inputs *inputs, const struct manifest_row *row,
                          struct call_record *call) {
    struct buffer path = {0};
    pc_source audio = {0};
    status_t status = expand_pattern(inputs->audio_pattern, row, &path);
    if (status == ST_OK && pc_source_of_file(inputs->cache, buffer_text(&path), &audio) != PC_OK)
        audio = (pc_source){0};
    if (status == ST_OK && path.size >= PATH_MAX)
        status = fail(ST_BAD_VALUE, "the audio's path %s is too long", QUOTE(buffer_slice(&path)));
    if (status == ST_OK)
        trace_append(call->files,
                     (struct trace_entry){NOTE_FILE, buffer_slice(&path), load_le(audio.digest, 8)});
    json_object_set_new(call->arguments, AUDIO, json_string(buffer_text(&path)));
    json_object_set_new(call->meaning, AUDIO, json_pack("{s:s}", "$file", checksum_text(audio.digest).text));
    buffer_fini(&path);
    return status;
}

static status_t add_column(const struct manifest_row *row, const char *parameter, const char *name,
                           struct call_record *call) {
    struct manifest_column column;
    /* A JSON line may lack a field. If the function needs it, it says so for that row. */
    if (!manifest_row_find(row, slice_of_text(name), &column))
        return ST_OK;
    if (strcmp(name, "text") == 0 && column.value.size == 0)
        return fail(ST_BAD_VALUE, "%s", row->no_text ? row->no_text : "the text is empty");
    const char *data = column.value.size ? (const char *)column.value.data : "";
    json_t *value = column.is_json
                        ? json_loadb(data, column.value.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL)
                        : json_stringn(data, column.value.size);
    if (!column.is_json && strcmp(name, "text") != 0 && column.value.size < PATH_MAX &&
        memchr(data, '/', column.value.size))
        trace_append(call->files, (struct trace_entry){NOTE_READ, column.value, 0});
    if (strcmp(name, "key") != 0)
        json_object_set(call->meaning, name, value);
    return json_object_set_new(call->arguments, parameter, value) == 0 ? ST_OK : fail_memory();
}

/* A lone input goes without its name, as when Python's `source=` is given a text or a Path. */
static status_t find_source(const struct inputs *inputs, const struct manifest_row *row,
                            const struct call_record *call, pc_source *source) {
    const json_t *meaning = call->meaning;
    size_t count = json_object_size(meaning);
    if (count == 0 || (count == 1 && json_object_get(meaning, "text"))) {
        *source = pc_source_of((pc_bytes){row->text.data, row->text.size});
        return ST_OK;
    }
    struct buffer json = {0};
    canonical_append(&json, count == 1 && inputs->audio_pattern ? json_object_get(meaning, AUDIO) : meaning);
    if (count > 1 && inputs->audio_pattern)
        trace_append(call->files,
                     (struct trace_entry){NOTE_REST, NO_SLICE, row_list_rest(buffer_slice(&json))});
    status_t status = buffer_status(&json);
    if (status == ST_OK)
        status = pc_source_of_inputs((pc_bytes){json.data, json.size}, source);
    buffer_fini(&json);
    return status;
}

status_t inputs_make(const struct inputs *inputs, const struct manifest_row *row, struct buffer *request,
                     struct buffer *files, pc_source *source) {
    struct call_record call = {json_object(), json_object(), files};
    status_t status = ST_OK;
    for (void *at = json_object_iter(inputs->bindings); at && status == ST_OK;
         at = json_object_iter_next(inputs->bindings, at)) {
        const char *name = json_string_value(json_object_iter_value(at));
        status = inputs->audio_pattern && strcmp(name, AUDIO) == 0
                     ? add_audio(inputs, row, &call)
                     : add_column(row, json_object_iter_key(at), name, &call);
    }
    bool takes_all = json_is_true(json_object_get(inputs->producer->hello, "takes_all"));
    for (size_t i = 0; takes_all && i < row->column_count && status == ST_OK; i++) {
        struct formatted name =
            text_format("%.*s", (int)row->columns[i].name.size, (const char *)row->columns[i].name.data);
        if (!json_object_get(call.arguments, name.text))
            status = add_column(row, name.text, name.text, &call);
    }
    if (status == ST_OK) {
        canonical_append(request, call.arguments);
        status = buffer_status(request);
    }
    if (status == ST_OK)
        status = find_source(inputs, row, &call, source);
    json_decref(call.arguments);
    json_decref(call.meaning);
    return status;
}

status_t inputs_measure(const struct inputs *inputs, const struct manifest_row *row, const char *column,
                        double *length) {
    struct manifest_column found;
    if (inputs->audio_pattern && strcmp(column, AUDIO) == 0) {
        struct buffer path = {0};
        struct stat file = {0};
        status_t status = expand_pattern(inputs->audio_pattern, row, &path);
        *length = status == ST_OK && stat(buffer_text(&path), &file) == 0 ? (double)file.st_size : 0;
        buffer_fini(&path);
        return status;
    }
    if (!manifest_row_find(row, slice_of_text(column), &found) || !found.value.size)
        return fail(ST_BAD_VALUE, "--length names the column %s, which this row lacks", QUOTE_TEXT(column));
    if (strcmp(column, "text") != 0 &&
        text_parse_number(FORMAT("%.*s", (int)found.value.size, (const char *)found.value.data), length))
        return ST_OK;
    *length = 0;
    for (size_t i = 0; i < found.value.size; i++)
        *length += (found.value.data[i] & 0xc0) != 0x80;
    return ST_OK;
}

void inputs_warn_of_unused_settings(const struct producer *producer, const struct reporter *reporter) {
    const json_t *unused = json_object_get(producer->hello, "unused_settings");
    for (size_t i = 0; i < json_array_size(unused); i++)
        reporter_say(reporter,
                     "warning: the function has no parameter %s, so that setting only labels the variant",
                     QUOTE_TEXT(json_string_value(json_array_get(unused, i))));
}
