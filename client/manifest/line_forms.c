#include "line_forms.h"

#include <ctype.h>

#include "cells.h"

static const uint8_t *find(struct slice text, const char *wanted) {
    return text.size ? memmem(text.data, text.size, wanted, strlen(wanted)) : NULL;
}

/* Adds the key and gives the rest, or notes the problem. */
static struct slice take_key_and_colon(struct split_row *row) {
    const uint8_t *narrow = find(row->raw, ":");
    const uint8_t *wide = find(row->raw, "：");
    const uint8_t *colon = wide && (!narrow || wide < narrow) ? wide : narrow;
    size_t size = colon ? (size_t)(colon - row->raw.data) : row->raw.size;
    splitter_add_cell(row, slice_of(row->raw.data, size));
    if (colon)
        return slice_after(row->raw, size + (colon == narrow ? 1 : strlen("：")));
    row->problem = "the row has no colon; write it as key:text";
    return NO_SLICE;
}

void line_form_colon(struct line_cursor *cursor, struct split_row *row) {
    (void)cursor;
    splitter_add_cell(row, take_key_and_colon(row));
}

void line_form_ita(struct line_cursor *cursor, struct split_row *row) {
    (void)cursor;
    struct slice rest = take_key_and_colon(row);
    const uint8_t *comma = rest.size ? memrchr(rest.data, ',', rest.size) : NULL;
    size_t size = comma ? (size_t)(comma - rest.data) : rest.size;
    splitter_add_cell(row, slice_of(rest.data, size));
    splitter_add_cell(row, slice_after(rest, size + (comma != NULL)));
}

static bool is_between(struct slice text, uint8_t first, uint8_t last) {
    return text.size >= 2 && text.data[0] == first && text.data[text.size - 1] == last;
}

static struct slice inside(struct slice text) {
    return slice_of(text.data + 1, text.size - 2);
}

/* Festival wants a backslash before a quote, and people leave it out. Either way the last quote closes. */
void line_form_festvox(struct line_cursor *cursor, struct split_row *row) {
    (void)cursor;
    if (row->raw.data[0] == ';')
        return;
    struct slice list = is_between(row->raw, '(', ')') ? cell_trim(inside(row->raw)) : NO_SLICE;
    struct slice key = cell_first_word(list);
    struct slice text = cell_trim(slice_after(list, key.size));
    splitter_add_cell(row, key);
    if (!is_between(text, '"', '"') || find(text, "\" )(") || find(text, "\" ) (")) {
        row->problem = "the row is not of the form ( key \"text\" ); write it so, on a line of its own";
        return;
    }
    text = inside(text);
    for (size_t i = 0; i < text.size; i++) {
        i +=
            text.data[i] == '\\' && i + 1 < text.size && cell_has_any(slice_of(text.data + i + 1, 1), "\"\\");
        buffer_append(&row->unquoted, text.data + i, 1);
    }
    splitter_add_cell(row, buffer_slice(&row->unquoted));
}

static bool is_pinyin(struct slice line) {
    return line.size && isalpha(line.data[0]) && cell_is_ascii(cell_first_word(line));
}

void line_form_baker(struct line_cursor *cursor, struct split_row *row) {
    if (is_pinyin(row->raw)) {
        row->problem =
            "the line is pinyin without a numbered sentence above it; add that, or remove the line";
        return;
    }
    splitter_at_spaces(row, 2);
    struct line_cursor ahead = *cursor;
    struct slice line = NO_SLICE;
    while (!line.size && splitter_line(&ahead, &line) == ST_OK)
        line = cell_trim(line);
    if (is_pinyin(line))
        *cursor = ahead;
    splitter_add_cell(row, is_pinyin(line) ? line : NO_SLICE);
}
