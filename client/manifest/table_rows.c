/* Reads the rows of a manifest of separated cells, by its layout. */
#include <stdio.h>

#include "row_reader.h"
#include "separator.h"
#include "table_layout.h"

struct table_rows {
    struct table_layout layout;
    const struct column_choice *choice;
    struct split_row split;
    struct manifest_column columns[MAX_COLUMNS];
    char problem[256];
};

static status_t init(void *state, struct row_source source) {
    struct table_rows *table = state;
    table->choice = source.choice;
    return table_layout_init(&table->layout, source, &table->split);
}

static bool repeats_header(const struct table_layout *layout, const struct split_row *split) {
    if (!layout->header_line || split->used != layout->width)
        return false;
    for (size_t i = 0; i < layout->width; i++)
        if (!cell_same_name(split->cells[i], layout->header[i]))
            return false;
    return true;
}

static bool is_other_header(const struct table_rows *table) {
    /* Looking up names is too slow to do for every row. */
    for (size_t i = 0; i < table->split.used; i++)
        if (!cell_is_label(table->split.cells[i]))
            return false;
    return !cell_has_any(splitter_cell(&table->split, table->layout.roles.key), "0123456789/.") &&
           column_choice_is_header(table->choice, &table->split);
}

/* A joined file may name its columns differently, but its rows would be misread if they lay differently. */
static status_t check_other_header(const struct table_rows *table) {
    const struct table_layout *layout = &table->layout;
    struct column_roles roles = column_choice_find(table->choice, table->split.cells, table->split.used);
    if (table->split.used == layout->width && roles.key == layout->roles.key &&
        roles.text == layout->roles.text)
        return ST_OK;
    return fail(ST_BAD_VALUE, "this header has other columns than the rows above it; give the joined files "
                              "as separate manifests");
}

static enum above_header kind_of(const struct table_layout *layout, size_t line) {
    for (size_t i = 0; line < layout->header_line && i < MAX_TITLE_ROWS; i++)
        if (layout->above[i].line == line)
            return layout->above[i].kind;
    return ABOVE_ROW;
}

/* Editors strip the separators before empty cells at a line's end. But a row is short too if a cell is
 * missing before its text, if it is the rest of a wrapped line, or if the file was cut off. */
static bool lacks_only_empty_cells(const struct table_rows *table, bool is_unended) {
    const struct table_layout *layout = &table->layout;
    const struct split_row *split = &table->split;
    size_t text = smaller(layout->roles.text, layout->roles.fallback);
    size_t last = text == NO_COLUMN ? layout->roles.key : larger(layout->roles.key, text);
    if (last >= split->count || (is_unended && last + 1 == split->count) ||
        (layout->identifier_keys && !cell_is_identifier(split->cells[layout->roles.key])))
        return false;
    for (size_t i = 0; text != NO_COLUMN && i < text; i++)
        if (!cell_is_label(split->cells[i]) && !cell_is_identifier(split->cells[i]) &&
            i != layout->roles.key && cell_is_label(split->cells[text]))
            return false;
    if (text == NO_COLUMN)
        return true;
    bool may_be_speaker = text + 1 == split->count && slice_is(layout->names[text + 1], "speaker") &&
                          !cell_ends_in_mark(split->cells[text]);
    return !may_be_speaker && !cell_is_number(split->cells[text]);
}

static const char *count_problem(struct table_rows *table, bool is_unended) {
    const struct split_row *split = &table->split;
    const struct dialect dialect = table->layout.dialect;
    size_t width = table->layout.width;
    size_t count = split->count;
    /* Between spaces no cell can be empty, and a text that is not last has to be one word. */
    if (dialect.separator == SEPARATOR_SPACE && table->layout.roles.text != width - 1)
        count = split->used + (table->layout.roles.text != NO_COLUMN &&
                               cell_has_any(splitter_cell(split, width - 1), " \t"));
    else if (split->used > width)
        count = split->used;
    else if (split->count >= width || lacks_only_empty_cells(table, is_unended))
        return NULL;
    if (count == width)
        return NULL;
    const char *step = count < width    ? "complete the row, or remove it"
                       : dialect.quoted ? "put a text that holds the separator in quotes"
                       : dialect.separator == SEPARATOR_SPACE ? "only the last column can hold spaces"
                                                              : "remove the separator from the text";
    snprintf(table->problem, sizeof table->problem, "the row has %zu column%s, not %zu (separator %s); %s",
             count, count == 1 ? "" : "s", width, separator_name(dialect.separator), step);
    return table->problem;
}

static bool has_lone_quote(struct slice cell) {
    bool is_odd = false;
    for (size_t i = 0; i < cell.size; i++)
        is_odd ^= cell.data[i] == '"';
    return is_odd;
}

static bool has_quotes_across_cells(const struct split_row *split) {
    bool is_open = false;
    for (size_t i = 0; i < split->used; i++) {
        struct slice cell = split->cells[i];
        if (!has_lone_quote(cell))
            continue;
        if (is_open && cell.data[cell.size - 1] == '"' && (cell.size == 1 || cell.data[0] != '"'))
            return true;
        is_open = cell.data[0] == '"';
    }
    return false;
}

/* Where rows may be short, their count does not show a separator in the text. Quotes around it do, and so do
 * words after the text that have pushed a number aside. */
static bool is_text_cut(const struct table_layout *layout, const struct split_row *split) {
    if (!layout->dialect.quoted && layout->roles.fallback == NO_COLUMN && has_quotes_across_cells(split))
        return true;
    size_t number = layout->number_after_text;
    return number != NO_COLUMN && !cell_is_number_list(splitter_cell(split, layout->roles.text + 1)) &&
           !cell_is_number(splitter_cell(split, number)) &&
           (cell_is_number(splitter_cell(split, number + 1)) ||
            cell_is_number(splitter_cell(split, number + 2)));
}

static const char *form_problem(struct table_rows *table) {
    const struct layout *named = table->layout.named;
    const struct split_row *split = &table->split;
    if (!named->strict_form || (split->count >= table->layout.width && named->fits_row(split)))
        return NULL;
    snprintf(table->problem, sizeof table->problem, "the row is not of the form %s; fix it, or remove it",
             named->strict_form);
    return table->problem;
}

static const char *number_problem(const struct table_rows *table, const struct manifest_row *row) {
    const struct table_layout *layout = &table->layout;
    if (layout->number_column == NO_COLUMN ||
        cell_is_number(splitter_cell(&table->split, layout->number_column)))
        return NULL;
    if (layout->dialect.separator == SEPARATOR_SPACE)
        return "it has a word where the other rows have a number; add the column that it lacks";
    return cell_is_number(row->text)
               ? "its text and its speaker seem swapped; order the columns as in the other rows"
               : NULL;
}

/* A spreadsheet takes a whole line with "|" for one cell, or cuts it at its commas and pads the rest. */
static bool was_saved_as_csv(const struct table_rows *table) {
    struct slice raw = table->split.raw;
    struct slice first = table->split.cells[0];
    if (table->layout.dialect.separator != '|' || table->layout.dialect.quoted || raw.size < 2)
        return false;
    struct slice end = slice_after(raw, raw.size - 2);
    return slice_is(end, ",,") || slice_is(end, ";;") ||
           (raw.data[0] == '"' && table->layout.roles.key == 0 && !cell_has_any(slice_after(first, 1), "\""));
}

static const char *find_problem(struct table_rows *table, const struct manifest_row *row, bool is_unended) {
    const struct table_layout *layout = &table->layout;
    const struct split_row *split = &table->split;
    bool is_open = layout->dialect.separator == SEPARATOR_SPACE || layout->dialect.form;
    const char *problem = split->problem ? split->problem : count_problem(table, is_unended);
    if ((problem || is_open) && memmem(split->raw.data, split->raw.size, UTF8_MARK, strlen(UTF8_MARK)))
        return "the row holds a byte order mark, as when files are joined without a line break; add one";
    if ((problem || !layout->dialect.quoted) && cell_has_any(split->raw, "\r"))
        return "the row holds a carriage return; remove it, or end all lines the same way";
    if (problem || (problem = form_problem(table)))
        return problem;
    if (!is_open && layout->header_line && is_text_cut(layout, split))
        return "the row seems to have the separator inside its text, and to lack a column; remove the "
               "separator from "
               "the text";
    if (was_saved_as_csv(table))
        return "a spreadsheet seems to have put the row in quotes, or commas after it; remove those, or open "
               "the original there with | as its separator";
    if (kind_of(layout, split->line) == ABOVE_DOUBTFUL)
        return "the row stands above the header, and may be a title; remove it, or move it below";
    if (!layout->hash_keys && slice_starts_with(row->key, slice_of_text("#")))
        return "the row seems commented out; remove it, or pass --columns if its key does start with #";
    if (is_open && layout->is_guessed && layout->identifier_keys &&
        (!cell_is_identifier(row->key) || cell_has_any(row->key, "|,;")))
        return "its first word is unlike the other keys; fix the row, or pass --columns key,text if it is "
               "one";
    return number_problem(table, row);
}

/* Functions may know the further columns of some layouts by their numbers. */
static struct slice second_name(const struct table_layout *layout, size_t column) {
    static const char *const numbered[] = {"", "column2", "column3"};
    return layout->is_guessed && column == layout->named->numbered ? slice_of_text(numbered[column])
                                                                   : NO_SLICE;
}

static void fill_row(struct table_rows *table, struct manifest_row *row, bool is_unended) {
    const struct table_layout *layout = &table->layout;
    const struct split_row *split = &table->split;
    row->line = split->line;
    row->key = splitter_cell(split, layout->roles.key);
    row->text = splitter_cell(split, layout->roles.text);
    if (!row->text.size)
        row->text = splitter_cell(split, layout->roles.fallback);
    row->problem = find_problem(table, row, is_unended);
    row->columns = table->columns;
    for (size_t i = 0; i < layout->width; i++) {
        struct slice value =
            i == layout->roles.text && !layout->header_line ? row->text : splitter_cell(split, i);
        if (layout->names[i].size)
            table->columns[row->column_count++] = (struct manifest_column){layout->names[i], value, false};
        if (second_name(layout, i).size)
            table->columns[row->column_count++] =
                (struct manifest_column){second_name(layout, i), value, false};
    }
}

static status_t next(void *state, struct line_cursor *cursor, struct manifest_row *row) {
    struct table_rows *table = state;
    const struct table_layout *layout = &table->layout;
    struct split_row *split = &table->split;
    TRY(splitter_row(cursor, layout->dialect, split));
    if (splitter_is_blank(split, layout->dialect) || separator_declared(split->raw, &(char){0}) ||
        repeats_header(layout, split) || kind_of(layout, split->line) == ABOVE_TITLE)
        return ST_OK;
    if (is_other_header(table))
        return check_other_header(table);
    /* Kaldi takes a tab or a space after the key, and files mix the two. */
    if (layout->dialect.separator == '\t' && layout->width == 2 && layout->is_guessed &&
        layout->identifier_keys && split->count == 1 && !cell_is_audio_path(split->raw) &&
        cell_is_identifier(cell_first_word(split->raw)))
        splitter_at_spaces(split, 2);
    fill_row(table, row,
             !cursor->rest.size && cursor->rest.data[-1] != '\n' && cursor->rest.data[-1] != '\r');
    return ST_OK;
}

static void fini(void *state) {
    struct table_rows *table = state;
    buffer_fini(&table->layout.storage);
    buffer_fini(&table->split.unquoted);
}

static bool has_text(const void *state) {
    return ((const struct table_rows *)state)->layout.roles.text != NO_COLUMN;
}

static void describe(const void *state, struct buffer *out) {
    table_layout_describe(&((const struct table_rows *)state)->layout, out);
}

const struct row_reader table_rows_reader = {sizeof(struct table_rows), init, has_text, describe, next, fini};
