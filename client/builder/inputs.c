#include "inputs.h"

#include "json_fields.h"
#include "scoped_handles.h"
#include "text.h"

#define AUDIO "audio"

static json_t *list_columns(const struct inputs *inputs, const struct manifest *manifest,
                            const struct manifest_row *row) {
    json_t *names = json_pack("[s, s*, s*]", "key", manifest_has_text(manifest) ? "text" : NULL,
                              inputs->audio_pattern ? AUDIO : NULL);
    for (size_t i = 0; i < row->column_count; i++)
        if (!slice_is(row->columns[i].name, "text"))
            json_array_append_new(
                names, json_stringn((const char *)row->columns[i].name.data, row->columns[i].name.size));
    return names;
}

static bool may_read_text(const struct inputs *inputs) {
    const char *parameter;
    json_t *column;
    json_object_foreach (inputs->bindings, parameter, column)
        if (strcmp(json_string_value(column), "text") == 0 ||
            strcmp(json_string_value(column), WHOLE_ROW) == 0)
            return true;
    return inputs->takes_all;
}

status_t inputs_bind(struct inputs *inputs, const struct manifest *manifest, const struct manifest_row *row) {
    json_decref(inputs->bindings);
    inputs->has_text = manifest_has_text(manifest);
    if (!inputs->producer->type->calls_function)
        return (inputs->bindings = json_pack("{s:s}", "text", "text")) ? ST_OK : fail_memory();
    inputs->bindings = NULL;
    json_auto_t *reply = NULL;
    TRY(producer_ask(inputs->producer, json_pack("{s:o}", "bind", list_columns(inputs, manifest, row)),
                     &reply));
    if (json_object_get(reply, "unfit"))
        return fail(ST_BAD_ARGUMENT,
                    "%s; name the manifest's columns with --columns, or see --audio and --config",
                    field_text(reply, "unfit"));
    inputs->bindings = json_incref(json_object_get(reply, "bindings"));
    inputs->takes_all = json_is_true(json_object_get(inputs->producer->hello, "takes_all"));
    /* ST_BAD_VALUE would blame this row alone. */
    if (may_read_text(inputs) && manifest_check_text(manifest) != ST_OK)
        return ST_BAD_ARGUMENT;
    inputs->uses_key |= inputs->takes_all || json_object_get(inputs->bindings, "key");
    return inputs->audio_pattern && !inputs->takes_all && !json_object_get(inputs->bindings, AUDIO)
               ? fail(ST_BAD_ARGUMENT, "--audio fills a parameter named `audio`, and the function has none")
               : ST_OK;
}

void inputs_fini(struct inputs *inputs) {
    json_decref(inputs->bindings);
    row_call_fini(&inputs->call);
    buffer_fini(&inputs->audio);
}

static status_t expand_pattern(const char *pattern, const struct manifest_row *row, struct buffer *path) {
    TRY(manifest_row_expand(row, "--audio", pattern, false, path));
    bool usable = strlen(buffer_text(path)) == path->size && utf8_valid(buffer_slice(path));
    return usable ? ST_OK
                  : fail(ST_BAD_VALUE, "the audio's path %s is not UTF-8 text", QUOTE(buffer_slice(path)));
}

static struct argument argument_of(struct manifest_column column) {
    return (struct argument){column.name, column.name, column.value,
                             column.is_json ? ARGUMENT_JSON : ARGUMENT_TEXT};
}

static bool lists(const struct buffer *list, struct slice parameter) {
    const struct argument *each = (const struct argument *)list->data;
    for (size_t i = 0; i < list->size / sizeof *each; i++)
        if (slice_equal(each[i].parameter, parameter))
            return true;
    return false;
}

static void add_unless_listed(struct buffer *list, struct manifest_column column) {
    if (!lists(list, column.name))
        row_call_add(list, argument_of(column));
}

/* Those that Python's read_manifest gives, in its order, unless the list has them. */
static void add_every_column(const struct inputs *inputs, const struct manifest_row *row,
                             struct buffer *list) {
    add_unless_listed(list, (struct manifest_column){slice_of_text("key"), row->key, false});
    if (inputs->has_text)
        add_unless_listed(list, (struct manifest_column){slice_of_text("text"), row->text, false});
    for (size_t i = 0; i < row->column_count; i++)
        add_unless_listed(list, row->columns[i]);
}

static void add_argument(struct inputs *inputs, const struct manifest_row *row, struct slice parameter,
                         struct slice name) {
    struct manifest_column column;
    if (slice_is(name, WHOLE_ROW)) {
        row_call_add(&inputs->call.list, (struct argument){parameter, name, NO_SLICE, ARGUMENT_ROW});
        add_every_column(inputs, row, &inputs->call.cells);
    } else if (!lists(&inputs->call.list, parameter) && manifest_row_find(row, name, &column) &&
               (inputs->has_text || !slice_is(name, "text"))) {
        /* A JSON line may lack a field. If the function needs it, it says so for that row. */
        struct argument argument = argument_of(column);
        argument.parameter = parameter;
        row_call_add(&inputs->call.list, argument);
    }
}

static bool takes_text(const struct buffer *list) {
    const struct argument *each = (const struct argument *)list->data;
    for (size_t i = 0; i < list->size / sizeof *each; i++)
        if (slice_is(each[i].column, "text"))
            return true;
    return false;
}

status_t inputs_make(struct inputs *inputs, const struct manifest_row *row) {
    struct row_call *call = &inputs->call;
    row_call_clear(call);
    if (inputs->audio_pattern) {
        struct slice name = slice_of_text(AUDIO);
        inputs->audio.size = 0;
        TRY(expand_pattern(inputs->audio_pattern, row, &inputs->audio));
        row_call_add(&call->list, (struct argument){name, name, buffer_slice(&inputs->audio), ARGUMENT_FILE});
    }
    for (void *at = json_object_iter(inputs->bindings); at; at = json_object_iter_next(inputs->bindings, at))
        add_argument(inputs, row, slice_of_text(json_object_iter_key(at)),
                     slice_of_text(json_string_value(json_object_iter_value(at))));
    if (inputs->takes_all)
        add_every_column(inputs, row, &call->list);
    if (!row->text.size && takes_text(&call->list))
        return fail(ST_BAD_VALUE, "%s", row->no_text ? row->no_text : "the text is empty");
    return row_call_describe(call, inputs->producer->cache, row->key, row->text);
}

status_t inputs_measure(const struct inputs *inputs, const struct manifest_row *row, const char *column,
                        double *length) {
    struct manifest_column found;
    if (inputs->audio_pattern && strcmp(column, AUDIO) == 0) {
        SCOPED_BUFFER path = {0};
        struct stat file = {0};
        status_t status = expand_pattern(inputs->audio_pattern, row, &path);
        *length = status == ST_OK && stat(buffer_text(&path), &file) == 0 ? (double)file.st_size : 0;
        return status;
    }
    if (!manifest_row_find(row, slice_of_text(column), &found) || !found.value.size)
        return fail(ST_BAD_VALUE, "--length names the column %s, which this row lacks", QUOTE_TEXT(column));
    *length = row_call_length(slice_of_text(column), found.value);
    return ST_OK;
}

void inputs_warn_of_unused_settings(const struct producer *producer, const struct reporter *reporter) {
    const json_t *unused = json_object_get(producer->hello, "unused_settings");
    for (size_t i = 0; i < json_array_size(unused); i++)
        reporter_say(reporter,
                     "warning: the function has no parameter %s, so that setting only labels the variant",
                     QUOTE_TEXT(json_string_value(json_array_get(unused, i))));
}
