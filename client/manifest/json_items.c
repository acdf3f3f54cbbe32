#include "json_items.h"

#include "table.h"
#include "text.h"

enum { SAMPLE_MEMBERS = 20 };

static int first_byte(struct slice text) {
    return text.size ? text.data[0] : -1;
}

static bool starts_with_any(struct slice text, const char *bytes) {
    return cell_has_any(slice_of(text.data, smaller(text.size, 1)), bytes);
}

static bool opens_json(struct slice text) {
    bool in_array = first_byte(text) == '[';
    while (first_byte(text) == '[')
        text = cell_trim(slice_after(text, 1));
    if (in_array && (!text.size || starts_with_any(text, "\"]")))
        return true;
    if (first_byte(text) != '{')
        return false;
    text = cell_trim(slice_after(text, 1));
    return !text.size || starts_with_any(text, "\"'}");
}

bool json_items_detect(struct line_cursor start) {
    if (opens_json(cell_trim(start.rest)))
        return true;
    size_t lines = 0;
    size_t objects = 0;
    for (struct slice line; lines < SAMPLE_ROWS && splitter_line(&start, &line) == ST_OK;) {
        lines += cell_trim(line).size > 0;
        objects += opens_json(cell_trim(line));
    }
    return objects && objects * 2 >= lines;
}

status_t json_items_check_not_wrapped(struct line_cursor start) {
    struct slice first = NO_SLICE;
    for (struct slice line; start.lines_read < MAX_TITLE_ROWS && splitter_line(&start, &line) == ST_OK;) {
        if (!(line = cell_trim(line)).size)
            continue;
        if (!starts_with_any(line, "#`") && !slice_starts_with(line, slice_of_text("//")))
            break;
        first = first.size ? first : line;
        if (opens_json(cell_trim(start.rest)))
            return fail(ST_BAD_VALUE, "%s stands before its JSON; remove comments and Markdown fences",
                        QUOTE(first));
    }
    return ST_OK;
}

static void advance(struct line_cursor *cursor, size_t size) {
    const uint8_t *text = cursor->rest.data;
    for (size_t i = 0; i < size; i++)
        cursor->lines_read += text[i] == '\n' || (cursor->cr_ends_lines && text[i] == '\r' &&
                                                  first_byte(slice_after(cursor->rest, i + 1)) != '\n');
    cursor->rest = slice_after(cursor->rest, size);
}

/* True if there was any. */
static bool skip_space(struct line_cursor *cursor) {
    struct slice rest = cursor->rest;
    struct slice trimmed = cell_trim_start(rest);
    advance(cursor, rest.size - trimmed.size);
    return trimmed.size < rest.size;
}

/* 0 if the value does not end within the text. */
static size_t value_size(struct slice text) {
    size_t depth = 0;
    bool in_string = false;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        if (in_string) {
            i += byte == '\\';
            in_string = byte != '"';
            if (!in_string && !depth)
                return i + 1;
        } else if (!depth && i && strchr(",]} \t\r\n", byte)) {
            return i;
        } else if (byte == '}' || byte == ']') {
            if (depth-- <= 1)
                return i + 1;
        } else {
            in_string = byte == '"';
            depth += byte == '{' || byte == '[';
        }
    }
    return 0;
}

static status_t take_value(struct line_cursor *cursor, struct slice *value) {
    skip_space(cursor);
    size_t size = value_size(slice_of(cursor->rest.data, smaller(cursor->rest.size, MAX_LINE_SIZE)));
    if (!size)
        return fail(
            ST_BAD_VALUE,
            cursor->rest.size > MAX_LINE_SIZE
                ? "the row does not end within the limit of 1 MiB; if the rows are inside it, take "
                  "them out, as `jq -c '.data[]'` does"
                : "the file ends inside this row: it is cut short, or a quote or a bracket is missing");
    *value = slice_of(cursor->rest.data, size);
    advance(cursor, size);
    return ST_OK;
}

static status_t expect(struct line_cursor *cursor, const char *byte, const char *what) {
    skip_space(cursor);
    if (!starts_with_any(cursor->rest, byte))
        return fail(ST_BAD_VALUE, "its JSON lacks %s at %s", what,
                    QUOTE(slice_of(cursor->rest.data, smaller(cursor->rest.size, 40))));
    advance(cursor, 1);
    return ST_OK;
}

static status_t take_name(struct line_cursor *cursor, struct slice *name) {
    struct line_cursor ahead = *cursor;
    TRY(expect(&ahead, "\"", "a key in double quotes"));
    TRY(take_value(cursor, name));
    return expect(cursor, ":", "a colon");
}

static bool is_column_name(const struct column_choice *choice, struct slice name) {
    struct slice paths[] = {choice->named[ROLE_KEY], choice->named[ROLE_TEXT], choice->in_key};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (slice_starts_with(paths[i], name) &&
            (paths[i].size == name.size || paths[i].data[name.size] == '.'))
            return true;
    return cell_name_rank(name, ROLE_KEY) || cell_name_rank(name, ROLE_TEXT);
}

/* Most of its members are objects, or texts under names like keys, and few are named like a column. */
static bool is_by_key(struct line_cursor cursor, const struct column_choice *choice) {
    size_t members = 0;
    size_t objects = 0;
    size_t texts = 0;
    size_t columns = 0;
    struct slice name;
    struct slice value;
    for (const char *before = "{"; members < SAMPLE_MEMBERS && expect(&cursor, before, "") == ST_OK &&
                                   take_name(&cursor, &name) == ST_OK;
         before = ",") {
        name = slice_of(name.data + 1, name.size - 2);
        columns += is_column_name(choice, name);
        skip_space(&cursor);
        members++;
        objects += first_byte(cursor.rest) == '{';
        texts += first_byte(cursor.rest) == '"' && cell_is_identifier(name);
        if (take_value(&cursor, &value) != ST_OK)
            break;
    }
    return columns * 4 < members && (objects * 2 > members || texts * 2 > members);
}

enum json_container json_items_container(struct line_cursor start, const struct column_choice *choice) {
    skip_space(&start);
    if (first_byte(start.rest) == '[')
        return JSON_IN_ARRAY;
    size_t size = value_size(start.rest);
    bool is_alone = !size || first_byte(cell_trim_start(slice_after(start.rest, size))) != '{';
    if (is_alone && is_by_key(start, choice))
        return JSON_BY_KEY;
    struct slice line = NO_SLICE;
    return splitter_line(&start, &line) == ST_OK && slice_is(cell_trim(line), "{") ? JSON_IN_TURN
                                                                                   : JSON_IN_LINES;
}

static status_t next_line(struct line_cursor *cursor, struct json_item *item) {
    TRY(splitter_line(cursor, &item->value));
    item->value = cell_trim(item->value);
    item->line = item->value.size ? cursor->lines_read : 0;
    return ST_OK;
}

/* Takes what stands between the rows. Sets `is_row` instead where one starts. */
static status_t take_punctuation(struct json_items *items, struct line_cursor *cursor, bool *is_row) {
    bool by_key = items->container == JSON_BY_KEY;
    if (items->place == ITEMS_BEFORE) {
        items->place = ITEMS_INSIDE;
        return expect(cursor, by_key ? "{" : "[", by_key ? "an opening {" : "an opening [");
    }
    if (items->place == ITEMS_AFTER)
        return fail(ST_BAD_VALUE, "more text follows its JSON; give joined files as separate manifests");
    if (starts_with_any(cursor->rest, by_key ? "}" : "]"))
        items->place = ITEMS_AFTER;
    *is_row = items->place == ITEMS_INSIDE && !starts_with_any(cursor->rest, ",");
    advance(cursor, !*is_row);
    return ST_OK;
}

status_t json_items_next(struct json_items *items, struct line_cursor *cursor, struct json_item *item) {
    *item = (struct json_item){0};
    if (items->container == JSON_IN_LINES)
        return next_line(cursor, item);
    if (!cursor->rest.size)
        return items->place == ITEMS_INSIDE
                   ? fail(ST_BAD_VALUE, "the file is cut short: its JSON lacks the closing bracket")
                   : ST_MISS;
    if (skip_space(cursor))
        return ST_OK;
    bool is_row = items->container == JSON_IN_TURN;
    if (!is_row)
        TRY(take_punctuation(items, cursor, &is_row));
    if (!is_row)
        return ST_OK;
    item->line = cursor->lines_read + 1;
    if (items->container == JSON_BY_KEY)
        TRY(take_name(cursor, &item->name));
    return take_value(cursor, &item->value);
}
