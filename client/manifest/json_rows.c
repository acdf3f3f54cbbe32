/* Reads the rows of a JSON Lines manifest. */
#include <jansson.h>
#include <stdio.h>

#include "row_reader.h"
#include "table_sample.h"
#include "text.h"

struct json_rows {
    struct buffer fields[ROLE_COUNT]; /* the chosen names; empty where there is none */
    json_t *object;
    struct manifest_column columns[MAX_COLUMNS];
    size_t count;
    struct buffer storage;
    char problem[512];
};

static bool opens_json(struct slice line) {
    if (line.size && line.data[0] == '[')
        line = cell_trim(slice_after(line, 1));
    if (!line.size)
        return true;
    struct slice inside = cell_trim(slice_after(line, 1));
    return line.data[0] == '{' && (!inside.size || cell_has_any(slice_of(inside.data, 1), "\"'}"));
}

static bool detect(struct line_cursor start) {
    size_t lines = 0;
    size_t objects = 0;
    struct slice line;
    while (lines < SAMPLE_ROWS && splitter_line(&start, &line) == ST_OK) {
        line = cell_trim(line);
        if (!line.size)
            continue;
        objects += opens_json(line);
        if (++lines == objects)
            return true;
    }
    return objects && objects * 2 >= lines;
}

static int append_json(const char *text, size_t size, void *buffer) {
    buffer_append(buffer, text, size);
    return 0;
}

static void list_columns(struct json_rows *rows) {
    const char *name;
    json_t *value;
    json_object_foreach (rows->object, name, value) {
        struct manifest_column *column = &rows->columns[rows->count++];
        size_t start = rows->storage.size;
        cell_append_name(&rows->storage, slice_of_text(name));
        *column = (struct manifest_column){.name.size = rows->storage.size - start,
                                           .is_json = !json_is_string(value)};
        if (!column->is_json)
            buffer_append(&rows->storage, json_string_value(value), json_string_length(value));
        else if (json_dump_callback(value, append_json, &rows->storage, JSON_ENCODE_ANY | JSON_COMPACT) != 0)
            rows->storage.failed = true;
        column->value.size = rows->storage.size - start - column->name.size;
    }
    struct slice rest = buffer_slice(&rows->storage);
    for (size_t i = 0; i < rows->count; i++) {
        struct manifest_column *column = &rows->columns[i];
        column->name.data = rest.data;
        rest = slice_after(rest, column->name.size);
        column->value.data = rest.data;
        rest = slice_after(rest, column->value.size);
    }
}

/* Gives the line's problem, or NULL. */
static const char *parse_line(struct json_rows *rows, struct slice line) {
    json_error_t error;
    json_decref(rows->object);
    rows->count = rows->storage.size = 0;
    rows->object = json_loadb((const char *)line.data, line.size, JSON_REJECT_DUPLICATES, &error);
    if (!rows->object && !utf8_valid(line))
        return "the line cannot be decoded; pass the file's --encoding, such as cp1252, or save it as UTF-8";
    if (!rows->object) {
        snprintf(rows->problem, sizeof rows->problem,
                 "the line is not JSON (%s); write one whole object a line", QUOTE_TEXT(error.text));
        return rows->problem;
    }
    if (!json_is_object(rows->object))
        return "the line is a JSON array; write one object a line, as `jq -c '.[]'` does";
    if (json_object_size(rows->object) > MAX_COLUMNS)
        return "the object has more than the limit of 256 fields; remove some";
    list_columns(rows);
    return NULL;
}

static void keep_field(struct json_rows *rows, enum column_role role, size_t column) {
    if (column != NO_COLUMN && !rows->fields[role].size)
        buffer_append(&rows->fields[role], rows->columns[column].name.data, rows->columns[column].name.size);
}

/* A row may lack a field that others have, so each role goes to the first row that can fill it. */
static status_t choose_fields(struct json_rows *rows, const struct column_choice *choice) {
    struct slice names[MAX_COLUMNS] = {0};
    for (size_t i = 0; i < rows->count; i++)
        names[i] = rows->columns[i].name;
    struct column_roles roles = column_choice_find(choice, names, rows->count);
    if (!column_choice_is_met(choice, roles))
        return column_choice_fail(choice, "an object", names, rows->count);
    bool normalised = roles.text != NO_COLUMN && cell_name_rank(names[roles.text], ROLE_NORMALISED);
    keep_field(rows, ROLE_KEY, roles.key);
    keep_field(rows, ROLE_NORMALISED, normalised ? roles.text : NO_COLUMN);
    keep_field(rows, ROLE_TEXT, normalised ? roles.fallback : roles.text);
    return ST_OK;
}

static status_t init(void *state, struct line_cursor start, const struct column_choice *choice) {
    struct json_rows *rows = state;
    if (choice->listed_count)
        return fail(ST_BAD_VALUE,
                    "JSON fields have no order; name them, as in --columns key=path,text=sentence");
    struct failure first = {ST_OK, ""};
    struct slice line;
    for (size_t i = 0; i < SAMPLE_ROWS && splitter_line(&start, &line) == ST_OK;) {
        line = cell_trim(line);
        if (!line.size)
            continue;
        i++;
        const char *problem = parse_line(rows, line);
        TRY(buffer_status(&rows->storage));
        status_t status = problem ? fail(ST_BAD_VALUE, "line %zu: %s", start.lines_read, problem)
                                  : choose_fields(rows, choice);
        if (first.code == ST_OK)
            failure_save(&first, status);
    }
    for (size_t role = 0; role < ROLE_COUNT; role++)
        TRY(buffer_status(&rows->fields[role]));
    return rows->fields[ROLE_KEY].size ? ST_OK : failure_restore(&first);
}

static bool has_text(const void *state) {
    const struct json_rows *rows = state;
    return rows->fields[ROLE_TEXT].size || rows->fields[ROLE_NORMALISED].size;
}

static void describe(const void *state, struct buffer *out) {
    const struct json_rows *rows = state;
    struct slice text = buffer_slice(&rows->fields[ROLE_TEXT]);
    struct slice normalised = buffer_slice(&rows->fields[ROLE_NORMALISED]);
    buffer_printf(out, "JSON Lines; key is %s, ", QUOTE(buffer_slice(&rows->fields[ROLE_KEY])));
    if (!has_text(rows))
        buffer_append_text(out, "no text");
    else if (text.size && normalised.size)
        buffer_printf(out, "text is %s (or %s where that is empty)", QUOTE(normalised), QUOTE(text));
    else
        buffer_printf(out, "text is %s", QUOTE(text.size ? text : normalised));
}

/* A missing or null field is empty. A key may be a number. */
static struct slice field_value(struct json_rows *rows, enum column_role role, struct manifest_row *row) {
    struct slice name = buffer_slice(&rows->fields[role]);
    for (size_t i = 0; name.size && i < rows->count; i++) {
        const struct manifest_column *column = &rows->columns[i];
        if (!slice_equal(column->name, name) || (column->is_json && slice_is(column->value, "null")))
            continue;
        if (!column->is_json || (role == ROLE_KEY && cell_is_number(column->value)))
            return cell_trim(column->value);
        snprintf(rows->problem, sizeof rows->problem,
                 "%s is not a string; fix the row, or pick another field with --columns", QUOTE(name));
        row->problem = rows->problem;
    }
    return NO_SLICE;
}

static status_t next(void *state, struct line_cursor *cursor, struct manifest_row *row) {
    struct json_rows *rows = state;
    struct slice line;
    TRY(splitter_line(cursor, &line));
    line = cell_trim(line);
    if (!line.size)
        return ST_OK;
    row->line = cursor->lines_read;
    row->problem = parse_line(rows, line);
    TRY(buffer_status(&rows->storage));
    row->columns = rows->columns;
    row->column_count = rows->count;
    row->key = field_value(rows, ROLE_KEY, row);
    row->text = field_value(rows, ROLE_NORMALISED, row);
    if (!row->text.size)
        row->text = field_value(rows, ROLE_TEXT, row);
    return ST_OK;
}

static void fini(void *state) {
    struct json_rows *rows = state;
    json_decref(rows->object);
    buffer_fini(&rows->storage);
    for (size_t role = 0; role < ROLE_COUNT; role++)
        buffer_fini(&rows->fields[role]);
}

const struct row_reader json_rows_reader = {detect, sizeof(struct json_rows), init, has_text, describe, next,
                                            fini};
