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

static status_t init(void *state, struct line_cursor start, const struct column_choice *choice) {
    struct table_rows *table = state;
    table->choice = choice;
    return table_layout_init(&table->layout, (struct table_sample){start, choice, &table->split});
}

static struct slice cell_at(const struct split_row *split, size_t column) {
    return column < split->count ? split->cells[column] : NO_SLICE;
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
    return !cell_has_any(cell_at(&table->split, table->layout.roles.key), "0123456789/.") &&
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

static bool is_title(const struct table_layout *layout, const struct split_row *split) {
    if (split->line >= layout->header_line)
        return false;
    struct slice key = cell_at(split, layout->roles.key);
    if (split->used < 2)
        return !cell_is_audio_path(key) && (split->count < 2 || !cell_is_identifier(key));
    return !cell_is_identifier(key) && (split->used != layout->width || cell_has_any(key, ":#"));
}

static const char *count_problem(struct table_rows *table) {
    const struct split_row *split = &table->split;
    const struct dialect dialect = table->layout.dialect;
    bool too_many = split->used > table->layout.width;
    if (!too_many && split->count >= table->layout.width)
        return NULL;
    size_t count = too_many ? split->used : split->count;
    const char *step = !too_many        ? "complete the row, or remove it"
                       : dialect.quoted ? "put a text that holds the separator in quotes"
                                        : "remove the separator from the text";
    snprintf(table->problem, sizeof table->problem, "the row has %zu column%s, not %zu (separator %s); %s",
             count, count == 1 ? "" : "s", table->layout.width, separator_name(dialect.separator), step);
    return table->problem;
}

static const char *find_problem(struct table_rows *table, const struct manifest_row *row) {
    const struct table_layout *layout = &table->layout;
    const struct split_row *split = &table->split;
    bool spaced = layout->dialect.separator == SEPARATOR_SPACE;
    const char *problem = split->problem ? split->problem : count_problem(table);
    if ((problem || spaced) && memmem(split->raw.data, split->raw.size, UTF8_MARK, strlen(UTF8_MARK)))
        return "the row holds a byte order mark, as when files are joined without a line break; add one";
    if ((problem || !layout->dialect.quoted) && cell_has_any(split->raw, "\r"))
        return "the row holds a carriage return; remove it, or end all lines the same way";
    if (problem)
        return problem;
    if (split->line < layout->header_line && !cell_is_identifier(row->key))
        return "the row stands above the header, and may be a title; remove it, or move it below";
    if (!layout->hash_keys && slice_starts_with(row->key, slice_of_text("#")))
        return "the row seems commented out; remove it, or pass --columns if its key does start with #";
    if (spaced && layout->identifier_keys && (!cell_is_identifier(row->key) || cell_has_any(row->key, "|,;")))
        return "its first word is unlike the other keys; fix the row, or pass --columns key,text if it is "
               "one";
    if (layout->number_column != NO_COLUMN && cell_is_number(row->text) &&
        !cell_is_number(split->cells[layout->number_column]))
        return "its text and its speaker seem swapped; order the columns as in the other rows";
    return NULL;
}

static void fill_row(struct table_rows *table, struct manifest_row *row) {
    const struct table_layout *layout = &table->layout;
    const struct split_row *split = &table->split;
    row->line = split->line;
    row->key = cell_at(split, layout->roles.key);
    row->text = cell_at(split, layout->roles.text);
    if (!row->text.size)
        row->text = cell_at(split, layout->roles.fallback);
    row->problem = find_problem(table, row);
    row->columns = table->columns;
    for (size_t i = 0; i < layout->width; i++)
        if (layout->names[i].size)
            table->columns[row->column_count++] = (struct manifest_column){
                layout->names[i],
                i == layout->roles.text && !layout->header_line ? row->text : cell_at(split, i), false};
}

static status_t next(void *state, struct line_cursor *cursor, struct manifest_row *row) {
    struct table_rows *table = state;
    const struct table_layout *layout = &table->layout;
    struct split_row *split = &table->split;
    TRY(splitter_row(cursor, layout->dialect, split));
    if (splitter_is_blank(split, layout->dialect) || separator_declared(split->raw, &(char){0}) ||
        repeats_header(layout, split) || is_title(layout, split))
        return ST_OK;
    if (is_other_header(table))
        return check_other_header(table);
    /* Kaldi takes a tab or a space after the key, and files mix the two. */
    if (layout->dialect.separator == '\t' && layout->width == 2 && layout->identifier_keys &&
        split->count == 1 && !cell_is_audio_path(split->raw) &&
        cell_is_identifier(cell_first_word(split->raw)))
        splitter_at_space(split);
    fill_row(table, row);
    return ST_OK;
}

static void fini(void *state) {
    struct table_rows *table = state;
    table_layout_fini(&table->layout);
    buffer_fini(&table->split.unquoted);
}

static bool has_text(const void *state) {
    return ((const struct table_rows *)state)->layout.roles.text != NO_COLUMN;
}

static void describe(const void *state, struct buffer *out) {
    table_layout_describe(&((const struct table_rows *)state)->layout, out);
}

const struct row_reader table_rows_reader = {NULL, sizeof(struct table_rows), init, has_text, describe, next,
                                             fini};
