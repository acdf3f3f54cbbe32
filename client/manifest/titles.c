#include "titles.h"

#include "text.h"

struct likeness {
    size_t above, below; /* other rows whose keys have the same shape */
    bool shapes_vary;    /* below, as with hashes */
};

static struct formatted copy_key(const struct table_layout *layout, const struct split_row *row) {
    struct slice key = splitter_cell(row, layout->roles.key);
    return text_format("%.*s", (int)key.size, key.size ? (const char *)key.data : "");
}

static struct likeness compare_keys(const struct table_layout *layout, struct table_sample sample,
                                    size_t line, struct slice key) {
    struct likeness likeness = {0};
    struct formatted previous = {""};
    size_t rows = 0;
    size_t changes = 0;
    while (rows < SAMPLE_ROWS && table_sample_next(&sample, layout->dialect)) {
        struct slice other = splitter_cell(sample.row, layout->roles.key);
        if (sample.row->line < layout->header_line)
            likeness.above += sample.row->line != line && cells_have_one_shape(key, other);
        if (sample.row->line <= layout->header_line)
            continue;
        likeness.below += cells_have_one_shape(key, other);
        changes += rows++ && !cells_have_one_shape(slice_of_text(previous.text), other);
        previous = copy_key(layout, sample.row);
    }
    likeness.shapes_vary = changes * 2 >= rows;
    return likeness;
}

/* Judges the sample's current row, and uses it up. */
static enum above_header judge(const struct table_layout *layout, struct table_sample start) {
    const struct split_row *row = start.row;
    struct formatted copy = copy_key(layout, row);
    struct slice key = slice_of_text(copy.text);
    struct slice text = splitter_cell(row, layout->roles.text);
    if (cell_is_audio_path(key))
        return ABOVE_ROW;
    if (row->used < 2)
        return row->count > 1 && cell_is_identifier(key) && compare_keys(layout, start, row->line, key).below
                   ? ABOVE_ROW
                   : ABOVE_TITLE;
    if (text.size && cell_is_number_list(text))
        return ABOVE_TITLE;
    bool is_sentence = cell_ends_in_mark(text);
    bool is_whole = row->used == layout->width;
    struct likeness likeness = compare_keys(layout, start, row->line, key);
    if (cell_is_identifier(key) && (likeness.below || (is_whole && (likeness.above || likeness.shapes_vary))))
        return ABOVE_ROW;
    if (cell_is_identifier(key))
        return is_whole && is_sentence ? ABOVE_DOUBTFUL : ABOVE_TITLE;
    return is_whole && likeness.below && !cell_has_any(key, ":#") ? ABOVE_DOUBTFUL : ABOVE_TITLE;
}

void titles_find(struct table_layout *layout, struct table_sample sample, struct buffer *notes) {
    struct table_sample start = sample;
    for (size_t i = 0; i < MAX_TITLE_ROWS && table_sample_next(&sample, layout->dialect) &&
                       sample.row->line < layout->header_line;
         i++) {
        struct slice raw = sample.row->raw;
        layout->above[i].line = sample.row->line;
        layout->above[i].kind = judge(layout, start);
        if (layout->above[i].kind == ABOVE_TITLE)
            buffer_printf(notes, "note: line %zu, %s, is skipped as a title\n", layout->above[i].line,
                          QUOTE(raw));
    }
}
