/* Reads the rows of a JSON manifest. */
#include "canonical.h"
#include "column_profile.h"
#include "json_items.h"
#include "json_numbers.h"
#include "json_path.h"
#include "json_reader.h"
#include "row_reader.h"
#include "table.h"
#include "text.h"

struct json_rows {
    const struct layout *layout;
    const struct column_choice *choice;
    struct json_items items;
    struct buffer fields[ROLE_COUNT]; /* the chosen paths; empty where there is none */
    json_t *object;
    struct manifest_column columns[MAX_COLUMNS];
    size_t count;
    struct buffer storage, key;
    struct formatted problem;
};

/* ---- One row ---- */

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
        else if (!rows->choice->omits_json)
            canonical_append(&rows->storage, value);
        column->value.size = rows->storage.size - start - column->name.size;
    }
    struct slice rest = buffer_slice(&rows->storage);
    for (size_t i = 0; i < rows->count && !rows->storage.failed; i++) {
        struct manifest_column *column = &rows->columns[i];
        column->name.data = rest.data;
        rest = slice_after(rest, column->name.size);
        column->value.data = rest.data;
        rest = slice_after(rest, column->value.size);
    }
}

/* Gives the problem, or NULL. */
static const char *parse_value(struct json_rows *rows, struct slice text, json_t **value) {
    status_t status = json_reader_parse_python(text, value);
    rows->storage.failed |= status == ST_NO_MEMORY;
    if (status == ST_OK)
        return NULL;
    if (!utf8_valid(text))
        return "the row cannot be decoded; pass the file's --encoding, such as cp1252 or cp932, or save it "
               "as UTF-8";
    struct slice inside = cell_trim_start(slice_after(text, text.size > 0));
    if (slice_starts_with(text, slice_of_text("{")) && slice_starts_with(inside, slice_of_text("'")))
        return "the row is one of Python's dicts, with single quotes, and not JSON; write it with "
               "json.dumps()";
    /* The reader counts lines from the row's start. */
    const char *cause = strstr(failure_text(), ": ");
    rows->problem =
        text_format("the row is not JSON (%s); %s", cause ? cause + 2 : failure_text(),
                    rows->items.container == JSON_IN_LINES ? "write one whole object a line" : "mend it");
    return rows->problem.text;
}

/* A row by key gets its name as the field "key". If it is a string, that is its text. */
static void add_name(struct json_rows *rows, json_t *name) {
    if (json_is_string(rows->object))
        rows->object = json_pack("{s:o}", "text", rows->object);
    if (!rows->object || (json_is_object(rows->object) && json_object_set(rows->object, "key", name) != 0))
        rows->storage.failed = true;
}

static const char *parse_item(struct json_rows *rows, const struct json_item *item) {
    json_decref(rows->object);
    rows->object = NULL;
    rows->count = rows->storage.size = rows->key.size = 0;
    json_t *name = NULL;
    const char *problem = item->name.size ? parse_value(rows, item->name, &name) : NULL;
    if (name)
        json_path_append_value(&rows->key, name);
    if (!problem && !(problem = parse_value(rows, item->value, &rows->object)) && name)
        add_name(rows, name);
    json_decref(name);
    if (problem)
        return problem;
    if (!json_is_object(rows->object))
        return "the row is no JSON object; write each as in {\"id\": \"a1\", \"text\": \"Hello.\"}, and take "
               "rows out of an outer object as `jq -c '.data[]'` does";
    if (json_object_size(rows->object) > MAX_COLUMNS)
        return "the object has more than the limit of 256 fields; remove some";
    list_columns(rows);
    return NULL;
}

static const json_t *field_of(const struct json_rows *rows, enum column_role role) {
    return json_path_find(rows->object, buffer_slice(&rows->fields[role]));
}

/* ---- The layout and the fields, from the first rows ---- */

struct survey {
    size_t objects;
    size_t fitting[32]; /* by layout */
    json_t *offsets;    /* by key: the first one */
    bool keys_repeat, has_later_offset;
    struct column_profile bare_texts; /* of rows by key that are strings */
    struct failure first;             /* what is wrong with the first row that gave no fields */
    struct rival_vote vote;
};

static void keep_field(struct json_rows *rows, enum column_role role, const struct slice *names,
                       size_t column) {
    if (column != NO_COLUMN && !rows->fields[role].size)
        buffer_append(&rows->fields[role], names[column].data, names[column].size);
}

static const struct layout *layout_of(const struct json_rows *rows) {
    const struct layout *layout = layouts;
    while (layout->name && !(layout->fits_object && layout->fits_object(rows->object)))
        layout++;
    return layout;
}

/* A row may lack a field that others have, so each role goes to the first row that can fill it. */
static status_t choose_fields(struct json_rows *rows, const struct layout *layout, struct survey *survey) {
    struct column_choice choice = *rows->choice;
    if (layout->text && !choice.named[ROLE_TEXT].size &&
        json_path_find(rows->object, slice_of_text(layout->text)))
        choice.named[ROLE_TEXT] = slice_of_text(layout->text);
    struct slice names[MAX_COLUMNS + 3] = {0};
    size_t count = 0;
    for (; count < rows->count; count++)
        names[count] = rows->columns[count].name;
    const struct slice paths[] = {choice.named[ROLE_KEY], choice.named[ROLE_TEXT], choice.in_key};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (cell_has_any(paths[i], ".") && json_path_find(rows->object, paths[i]))
            names[count++] = paths[i];
    struct column_roles roles = column_choice_find(&choice, names, count);
    if (!column_choice_is_met(&choice, roles))
        return column_choice_fail(&choice, "an object", names, count);
    struct slice cells[COUNT_OF(names)] = {0};
    for (size_t i = 0; i < rows->count; i++)
        cells[i] = rows->columns[i].is_json ? NO_SLICE : rows->columns[i].value;
    rival_vote_add(&survey->vote, &choice, names, cells, count);
    bool normalised = roles.text != NO_COLUMN && cell_name_rank(names[roles.text], ROLE_NORMALISED);
    /* Hugging Face writes its audio as {"path": ..., "bytes": ...}. */
    bool is_nested = !rows->fields[ROLE_KEY].size &&
                     json_is_string(json_object_get(json_path_find(rows->object, names[roles.key]), "path"));
    keep_field(rows, ROLE_KEY, names, roles.key);
    buffer_append_text(&rows->fields[ROLE_KEY], is_nested ? ".path" : "");
    keep_field(rows, ROLE_NORMALISED, names, normalised ? roles.text : NO_COLUMN);
    keep_field(rows, ROLE_TEXT, names, normalised ? roles.fallback : roles.text);
    return ST_OK;
}

static void track_offset(const struct json_rows *rows, const char *name, struct survey *survey) {
    const char *key = json_string_value(field_of(rows, ROLE_KEY));
    json_t *offset = json_object_get(rows->object, name);
    const json_t *first = key ? json_object_get(survey->offsets, key) : NULL;
    double seconds = 0;
    double earlier = 0;
    json_path_number(offset, &seconds);
    survey->keys_repeat |= json_path_number(first, &earlier) && earlier != seconds;
    survey->has_later_offset |= seconds != 0;
    if (key && !first)
        json_object_set(survey->offsets, key, offset);
}

static status_t survey_item(struct json_rows *rows, const struct json_item *item, struct survey *survey) {
    const char *problem = parse_item(rows, item);
    if (problem)
        return fail(ST_BAD_VALUE, "line %zu: %s", item->line, problem);
    const struct layout *layout = rows->layout ? rows->layout : layout_of(rows);
    survey->objects++;
    const json_t *text = json_object_get(rows->object, "text");
    if (item->name.size && item->value.data[0] == '"')
        column_profile_add(&survey->bare_texts,
                           cell_trim(slice_of(json_string_value(text), json_string_length(text))), NO_SLICE);
    survey->fitting[layout - layouts]++;
    TRY(choose_fields(rows, layout, survey));
    if (layout->offset)
        track_offset(rows, layout->offset, survey);
    return ST_OK;
}

/* Datasets have the path alone as their key wherever that tells the rows apart. */
static bool needs_offsets(const struct json_rows *rows, const struct survey *survey, struct buffer *notes) {
    if (rows->choice->in_key.size || !slice_is(buffer_slice(&rows->fields[ROLE_KEY]), "audio_filepath"))
        return false;
    if (!survey->keys_repeat && survey->has_later_offset)
        buffer_append_text(notes, "note: no recording is named twice in the first rows, so the keys have no "
                                  "offsets; --layout nemo-segments adds them\n");
    return survey->keys_repeat;
}

static const struct layout *settle_layout(const struct json_rows *rows, const struct survey *survey,
                                          struct buffer *notes) {
    const struct layout *layout = layouts;
    for (; layout->container != rows->items.container; layout++) {
        size_t fitting = survey->fitting[layout - layouts];
        if (layout->offset || layout->list ? fitting && (layout->list || needs_offsets(rows, survey, notes))
                                           : fitting * 2 > survey->objects)
            break;
    }
    return layout;
}

/* The window may end inside a row, so a failure here only ends the survey. */
static void survey_rows(struct json_rows *rows, struct row_source source, struct survey *survey) {
    struct json_items items = rows->items;
    status_t status = ST_OK;
    for (size_t count = 0; count < SAMPLE_ROWS && status == ST_OK && !rows->storage.failed;) {
        struct json_item item;
        size_t line = source.start.lines_read + 1;
        status = json_items_next(&items, &source.start, &item);
        status_t found = status == ST_OK     ? (item.line ? survey_item(rows, &item, survey) : ST_OK)
                         : status == ST_MISS ? fail(ST_BAD_VALUE, "it has no rows")
                                             : fail(status, "line %zu: %s", line, failure_text());
        count += item.line > 0;
        if (survey->first.code == ST_OK)
            failure_save(&survey->first, found);
    }
}

static status_t check_bare_texts(const struct column_profile *texts, const struct column_choice *choice) {
    struct text_doubt doubt = column_profile_doubt(texts, SEPARATOR_NONE, choice->wants_phones);
    if (!doubt.cause || choice->named[ROLE_TEXT].size)
        return ST_OK;
    return fail(ST_BAD_VALUE,
                "it %s; pass --columns text=text to take them as they are, or give a file with the text",
                doubt.cause);
}

static status_t init(void *state, struct row_source source) {
    struct json_rows *rows = state;
    if (source.choice->listed_count)
        return fail(ST_BAD_VALUE,
                    "JSON fields have no order; name them, as in --columns key=path,text=sentence");
    rows->choice = source.choice;
    rows->layout = source.layout;
    rows->items.container = source.layout && source.layout->container
                                ? source.layout->container
                                : json_items_container(source.start, source.choice);
    struct survey survey = {.offsets = json_object()};
    survey_rows(rows, source, &survey);
    json_decref(survey.offsets);
    TRY(buffer_status(&rows->storage));
    for (size_t role = 0; role < ROLE_COUNT; role++)
        TRY(buffer_status(&rows->fields[role]));
    if (!rows->fields[ROLE_KEY].size)
        return failure_restore(&survey.first);
    TRY(rival_vote_check(&survey.vote));
    if (!rows->layout)
        rows->layout = settle_layout(rows, &survey, source.notes);
    failure_save(source.text_refusal, check_bare_texts(&survey.bare_texts, source.choice));
    return ST_OK;
}

static bool has_text(const void *state) {
    const struct json_rows *rows = state;
    return rows->fields[ROLE_TEXT].size || rows->fields[ROLE_NORMALISED].size;
}

static bool adds_offset(const struct json_rows *rows) {
    return rows->layout->offset && !rows->choice->in_key.size;
}

static void describe(const void *state, struct buffer *out) {
    const struct json_rows *rows = state;
    struct slice text = buffer_slice(&rows->fields[ROLE_TEXT]);
    struct slice normalised = buffer_slice(&rows->fields[ROLE_NORMALISED]);
    buffer_printf(out, "layout %s; key is %s%s, ", rows->layout->name,
                  QUOTE(buffer_slice(&rows->fields[ROLE_KEY])),
                  adds_offset(rows) ? " with @ and its offset" : "");
    if (!has_text(rows))
        buffer_append_text(out, "no text");
    else if (text.size && normalised.size)
        buffer_printf(out, "text is %s (or %s where that is empty)", QUOTE(normalised), QUOTE(text));
    else
        buffer_printf(out, "text is %s", QUOTE(text.size ? text : normalised));
}

/* ---- Rows ---- */

/* A missing or null field is empty, and so is NaN, which pandas writes for an empty cell. */
static bool is_empty(const json_t *field) {
    return !field || json_is_null(field) || json_numbers_is_float(field);
}

static void blame_field(struct json_rows *rows, enum column_role role, struct manifest_row *row) {
    rows->problem = text_format("%s is not a string; fix the row, or pick another field with --columns",
                                QUOTE(buffer_slice(&rows->fields[role])));
    row->problem = rows->problem.text;
}

static struct slice read_text(struct json_rows *rows, enum column_role role, struct manifest_row *row) {
    const json_t *field = field_of(rows, role);
    if (!is_empty(field) && !json_is_string(field))
        blame_field(rows, role, row);
    return cell_trim(slice_of(json_string_value(field), json_string_length(field)));
}

static void read_key(struct json_rows *rows, struct manifest_row *row) {
    const json_t *field = field_of(rows, ROLE_KEY);
    rows->key.size = 0;
    if (json_is_string(field) || json_is_number(field))
        json_path_append_value(&rows->key, field);
    else if (!is_empty(field) && !json_numbers_append_integer(&rows->key, field) &&
             !rows->choice->in_key.size)
        blame_field(rows, ROLE_KEY, row);
    const json_t *offset = adds_offset(rows) ? json_object_get(rows->object, rows->layout->offset) : NULL;
    if (rows->key.size && !is_empty(offset)) {
        buffer_append_text(&rows->key, "@");
        json_path_append_value(&rows->key, offset);
    }
}

/* The first item's text is not the text of the whole. A producer that needs no text is none the worse. */
static void check_list(struct json_rows *rows, struct manifest_row *row) {
    const struct layout *layout = rows->layout;
    size_t count = layout->list ? json_array_size(json_object_get(rows->object, layout->list)) : 0;
    if (count < 2 || !slice_is(buffer_slice(&rows->fields[ROLE_TEXT]), layout->text) ||
        rows->choice->named[ROLE_TEXT].size)
        return;
    rows->problem = text_format("it has %zu %s, and so no single text; make a row of each, or take the first "
                                "with --columns text=%s",
                                count, layout->list, layout->text);
    row->text = NO_SLICE;
    row->no_text = rows->problem.text;
}

static status_t next(void *state, struct line_cursor *cursor, struct manifest_row *row) {
    struct json_rows *rows = state;
    struct json_item item;
    TRY(json_items_next(&rows->items, cursor, &item));
    if (!(row->line = item.line))
        return ST_OK;
    if (!(row->problem = parse_item(rows, &item))) {
        row->object = rows->object;
        row->columns = rows->columns;
        row->column_count = rows->count;
        read_key(rows, row);
        if (!(row->text = read_text(rows, ROLE_NORMALISED, row)).size)
            row->text = read_text(rows, ROLE_TEXT, row);
        check_list(rows, row);
    }
    row->key = cell_trim(buffer_slice(&rows->key));
    TRY(buffer_status(&rows->key));
    return buffer_status(&rows->storage);
}

static void fini(void *state) {
    struct json_rows *rows = state;
    json_decref(rows->object);
    buffer_fini(&rows->storage);
    buffer_fini(&rows->key);
    for (size_t role = 0; role < ROLE_COUNT; role++)
        buffer_fini(&rows->fields[role]);
}

const struct row_reader json_rows_reader = {sizeof(struct json_rows), init, has_text, describe, next, fini};
