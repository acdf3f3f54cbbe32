/* A row's columns by name. */
#include "manifest_row.h"
#include "json_path.h"
#include "text.h"

enum { SHOWN_COLUMNS = 8, SHOWN_SIZE = 40 };

static bool is_role(struct slice name) {
    return slice_is(name, "key") || slice_is(name, "text");
}

bool manifest_row_find(const struct manifest_row *row, struct slice name, struct manifest_column *column) {
    *column = (struct manifest_column){.name = name, .value = slice_is(name, "key") ? row->key : row->text};
    for (size_t i = 0; !is_role(name) && i < row->column_count; i++) {
        if (slice_equal(row->columns[i].name, name)) {
            *column = row->columns[i];
            return true;
        }
    }
    return is_role(name);
}

static bool append_column(const struct manifest_row *row, struct slice name, struct buffer *out) {
    const json_t *field = is_role(name) ? NULL : json_path_find(row->object, name);
    if (field) {
        json_path_append_value(out, field);
        return true;
    }
    struct manifest_column column;
    bool found = manifest_row_find(row, name, &column);
    for (size_t i = 0; !found && i < row->column_count; i++)
        if ((found = cell_same_name(row->columns[i].name, name)))
            column = row->columns[i];
    if (found)
        buffer_append(out, column.value.data, column.value.size);
    return found;
}

static status_t fail_without(const struct manifest_row *row, const char *option, struct slice name) {
    SCOPED_BUFFER names = {0};
    for (size_t i = 0; i < row->column_count; i++) {
        buffer_append_text(&names, i ? ", " : "");
        buffer_append(&names, row->columns[i].name.data, row->columns[i].name.size);
    }
    return fail(ST_BAD_VALUE, "%s names the column %s, which the row lacks; it has %s", option, QUOTE(name),
                QUOTE(buffer_slice(&names)));
}

status_t manifest_row_expand(const struct manifest_row *row, const char *option, const char *pattern,
                             bool needs_values, struct buffer *out) {
    for (const char *end; *pattern;) {
        if (*pattern != '{' || !(end = strchr(pattern, '}'))) {
            buffer_append(out, pattern++, 1);
            continue;
        }
        struct slice name = slice_of(pattern + 1, (size_t)(end - pattern - 1));
        size_t before = out->size;
        if (!append_column(row, name, out))
            return fail_without(row, option, name);
        TRY(buffer_status(out));
        if (needs_values && out->size == before)
            return fail(ST_BAD_VALUE, "%s names the column %s, which is empty in this row", option,
                        QUOTE(name));
        pattern = end + 1;
    }
    return buffer_status(out);
}

static void append_start(struct buffer *out, struct slice value) {
    size_t size = smaller(value.size, SHOWN_SIZE);
    while (size < value.size && (value.data[size] & 0xc0) == 0x80)
        size++;
    buffer_printf(out, " %s%s", QUOTE(slice_of(value.data, size)), size < value.size ? "..." : "");
}

static bool repeats(const struct manifest_row *row, size_t column) {
    struct slice value = row->columns[column].value;
    bool is_second_name = column && row->columns[column - 1].value.data == value.data;
    return is_second_name || slice_equal(value, row->key) || slice_equal(value, row->text);
}

void manifest_row_describe(const struct manifest_row *row, struct buffer *out) {
    buffer_printf(out, "key %s, %s%s", QUOTE(row->key), row->text.size ? "text " : "no text",
                  row->text.size ? QUOTE(row->text) : "");
    size_t shown = 0;
    for (size_t i = 0; i < row->column_count; i++) {
        const struct manifest_column *column = &row->columns[i];
        if (!column->value.size || repeats(row, i) || shown++ >= SHOWN_COLUMNS)
            continue;
        buffer_append_text(out, ", ");
        text_append_printable(out, slice_of(column->name.data, smaller(column->name.size, SHOWN_SIZE)));
        append_start(out, column->value);
    }
    if (shown > SHOWN_COLUMNS)
        buffer_printf(out, ", and %zu more", shown - SHOWN_COLUMNS);
}
