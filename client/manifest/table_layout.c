#include "table_layout.h"

#include "column_guess.h"
#include "layout_match.h"
#include "separator.h"
#include "text.h"
#include "text_doubts.h"
#include "titles.h"

/* For a producer that needs no text, `path,speaker` is a header, as is `path` alone above a list. */
static bool is_header_without_text(const struct table_sample *sample, struct dialect dialect) {
    static const char *const others[] = {"speaker",  "speaker_id", "speaker_name", "spk_id",
                                         "duration", "language",   "label"};
    const struct split_row *row = sample->row;
    struct column_roles roles = column_choice_find(sample->choice, row->cells, row->used);
    if (!column_choice_is_met(sample->choice, roles))
        return false;
    size_t known = dialect.separator == SEPARATOR_NONE;
    for (size_t i = 0; i < row->used; i++) {
        known += cell_name_rank(row->cells[i], ROLE_KEY) > 0;
        for (size_t other = 0; other < COUNT_OF(others); other++)
            known += cell_same_name(row->cells[i], slice_of_text(others[other]));
    }
    return known > 1;
}

/* Leaves the header in the sample's row. */
static bool find_header(struct table_sample sample, struct dialect dialect) {
    for (size_t i = 0; i <= MAX_TITLE_ROWS && table_sample_next(&sample, dialect); i++)
        if (column_choice_is_header(sample.choice, sample.row) ||
            ((i == 0 || sample.row->used > 1) && is_header_without_text(&sample, dialect)))
            return true;
    return false;
}

static status_t use_header(struct table_layout *layout, const struct column_choice *choice,
                           const struct split_row *row) {
    layout->header_line = row->line;
    layout->width = row->used;
    for (size_t i = 0; i < row->used; i++)
        if (!utf8_valid(row->cells[i]))
            return fail(ST_BAD_VALUE, "the header on line %zu cannot be decoded; pass the file's --encoding",
                        row->line);
    if (choice->listed_count) {
        layout->roles = column_choice_listed_roles(choice);
        if (choice->listed_count == row->used)
            return ST_OK;
        return fail(ST_BAD_VALUE, "--columns lists %zu, but the header on line %zu has %zu; list them all",
                    choice->listed_count, row->line, row->used);
    }
    struct column_roles roles = layout->roles = column_choice_find(choice, row->cells, row->used);
    for (size_t i = 0; i < row->used; i++)
        if ((i != roles.key && cell_same_name(row->cells[i], row->cells[roles.key])) ||
            (roles.text != NO_COLUMN && i != roles.text &&
             cell_same_name(row->cells[i], row->cells[roles.text])))
            return fail(ST_BAD_VALUE,
                        "the header on line %zu has %s twice; list the columns, as in --columns key,text,_",
                        row->line, QUOTE(row->cells[i]));
    return ST_OK;
}

static status_t fail_without_header(struct table_sample sample, struct dialect dialect) {
    struct table_sample ahead = sample;
    bool found = false;
    for (size_t i = 0; !found && i <= MAX_TITLE_ROWS && table_sample_next(&ahead, dialect); i++)
        found = sample.row->used > 1;
    if (!found && !table_sample_next(&sample, dialect))
        return fail(ST_BAD_VALUE, "it has no header for --columns to pick from");
    return column_choice_fail(sample.choice, "its first row", sample.row->cells, sample.row->used);
}

static void append_name(struct table_layout *layout, struct table_sample sample, size_t column,
                        size_t speaker) {
    struct buffer *out = &layout->storage;
    if (sample.choice->listed_count)
        cell_append_name(out, sample.choice->listed[column]);
    else if (layout->header_line && sample.row->cells[column].size)
        cell_append_name(out, sample.row->cells[column]);
    else if (column == layout->roles.key)
        buffer_append_text(out, "key");
    else if (column == layout->roles.text)
        buffer_append_text(out, "text");
    else if (column == layout->roles.fallback)
        buffer_append_text(out, "raw_text");
    else if (column == speaker)
        buffer_append_text(out, "speaker");
    else
        buffer_printf(out, "column%zu", column + 1);
}

static status_t store_names(struct table_layout *layout, struct table_sample sample, size_t speaker) {
    for (size_t i = 0; i < layout->width; i++) {
        size_t start = layout->storage.size;
        append_name(layout, sample, i, speaker);
        layout->names[i].size = layout->storage.size - start;
        if (layout->header_line) {
            layout->header[i].size = sample.row->cells[i].size;
            buffer_append(&layout->storage, sample.row->cells[i].data, sample.row->cells[i].size);
        }
    }
    TRY(buffer_status(&layout->storage));
    const uint8_t *at = layout->storage.data;
    for (size_t i = 0; i < layout->width; i++) {
        layout->names[i].data = at;
        layout->header[i].data = at + layout->names[i].size;
        at += layout->names[i].size + layout->header[i].size;
    }
    return ST_OK;
}

/* With spaces, --columns or a header says how many columns there are. Else there are a key and a text. */
static size_t spaced_width(struct table_sample sample) {
    if (sample.choice->listed_count)
        return sample.choice->listed_count;
    const struct split_row *row = sample.row;
    if (!table_sample_next(&sample, (struct dialect){.separator = SEPARATOR_SPACE, .width = MAX_COLUMNS}))
        return 2;
    bool is_header = column_choice_find(sample.choice, row->cells, 1).key == 0 &&
                     column_choice_is_header(sample.choice, row);
    return is_header ? larger(row->used, 2) : 2;
}

/* `choice` comes back with the layout's columns as its list, unless it has one. */
static status_t use_named(struct table_layout *layout, struct column_choice *choice) {
    const struct layout *named = layout->named;
    size_t listed = choice->listed_count;
    struct column_choice own = *choice;
    column_choice_list(&own, named->columns);
    layout->width = own.listed_count;
    if (listed && listed != layout->width)
        return fail(ST_BAD_VALUE, "--columns lists %zu, but the layout %s has %zu: %s", listed, named->name,
                    layout->width, named->columns);
    if (!listed)
        *choice = own;
    layout->is_guessed = !listed;
    layout->roles = listed ? column_choice_listed_roles(choice)
                           : column_choice_find(choice, choice->listed, choice->listed_count);
    if (column_choice_is_met(choice, layout->roles))
        return ST_OK;
    if (column_choice_is_named(choice))
        return column_choice_fail(choice, FORMAT("the layout %s", named->name), own.listed, own.listed_count);
    return fail(ST_BAD_VALUE,
                "it has no column of text: its layout, %s, has %s; give a file with the text, a --python "
                "function of these columns, or another --layout, such as kaldi-text",
                named->name, named->columns);
}

static void note_habits(struct table_layout *layout, struct table_sample sample) {
    size_t rows = 0;
    size_t identifiers = 0;
    size_t numbers[MAX_COLUMNS] = {0};
    bool has_short_rows = false;
    while (rows < SAMPLE_ROWS && table_sample_next(&sample, layout->dialect)) {
        if (sample.row->line <= layout->header_line || sample.row->count < smaller(layout->width, 2))
            continue;
        rows++;
        identifiers += cell_is_identifier(splitter_cell(sample.row, layout->roles.key));
        has_short_rows |= sample.row->count < layout->width;
        for (size_t i = 0; i < sample.row->used; i++)
            numbers[i] += cell_is_number(sample.row->cells[i]);
    }
    layout->identifier_keys = identifiers * 2 > rows;
    layout->number_after_text = NO_COLUMN;
    for (size_t i = layout->width - 1; has_short_rows && i > layout->roles.text; i--)
        layout->number_after_text = numbers[i] * 2 >= rows ? i : layout->number_after_text;
}

static status_t check_rivals(const struct table_layout *layout, struct table_sample sample) {
    size_t rows = 0;
    size_t rivals = 0;
    size_t rival = NO_COLUMN;
    while (layout->header_line && !sample.choice->listed_count && rows < RIVAL_SAMPLE_ROWS &&
           table_sample_next(&sample, layout->dialect)) {
        if (sample.row->line <= layout->header_line)
            continue;
        size_t found = column_choice_find_rival(sample.choice, layout->header, sample.row->cells,
                                                smaller(sample.row->count, layout->width));
        rows++;
        rivals += found != NO_COLUMN;
        rival = smaller(rival, found);
    }
    return rivals * 2 > rows
               ? column_choice_fail_with_rival(layout->header[layout->roles.text], layout->header[rival])
               : ST_OK;
}

static status_t find_columns(struct table_layout *layout, struct table_sample sample, struct buffer *notes,
                             size_t *speaker) {
    bool is_spaced = layout->dialect.separator == SEPARATOR_SPACE;
    if (is_spaced)
        layout->dialect.width = spaced_width(sample);
    if (is_spaced && layout->named && layout->named->dialect.separator && !sample.choice->listed_count &&
        !find_header(sample, layout->dialect))
        return fail(ST_BAD_VALUE, "it has no header, so list its columns, as in --columns key,speaker,text");
    TRY(layout_by_name(!is_spaced                   ? "table"
                       : layout->dialect.width == 2 ? "kaldi-text"
                                                    : "spaces",
                       &layout->named));
    if (find_header(sample, layout->dialect))
        return use_header(layout, sample.choice, sample.row);
    if (column_choice_is_named(sample.choice))
        return fail_without_header(sample, layout->dialect);
    layout->is_guessed = !sample.choice->listed_count;
    return column_guess(layout, sample, notes, speaker);
}

static status_t check_texts(const struct table_layout *layout, struct table_sample sample,
                            struct row_source source) {
    struct text_doubts doubts = {0};
    for (size_t i = 0; i < SAMPLE_ROWS && table_sample_next(&sample, layout->dialect); i++)
        text_doubts_add(&doubts, splitter_cell(sample.row, layout->roles.text));
    if (layout->dialect.separator == '\t' && !layout->dialect.quoted)
        text_doubts_judge_quotes(&doubts, source.notes);
    if (layout->doubtful_header)
        buffer_append_text(source.notes,
                           "warning: the first row looks like a header, but is taken for data; if "
                           "it is one, pass its names, as in --columns key=NAME,text=NAME\n");
    bool is_unasked = layout->is_guessed && !source.layout && !column_choice_is_named(source.choice);
    return is_unasked && layout->named->fits_row
               ? text_doubts_judge(&doubts, source.choice->text_optional, source.notes)
               : ST_OK;
}

status_t table_layout_init(struct table_layout *layout, struct row_source source, struct split_row *row) {
    struct column_choice choice = *source.choice;
    struct table_sample sample = {source.start, &choice, row};
    size_t speaker = layout->number_column = NO_COLUMN;
    if (!(layout->named = source.layout))
        TRY(layout_match(sample, &layout->named));
    TRY(layout_dialect(layout->named, sample, &layout->dialect));
    struct table_sample ahead = sample;
    if (!table_sample_next(&ahead, (struct dialect){.separator = layout->dialect.separator, .width = 2}))
        return fail(ST_BAD_VALUE, "it is empty but for separators; a manifest has rows such as key|text");
    if (layout->named && layout->named->columns)
        TRY(use_named(layout, &choice));
    else
        TRY(find_columns(layout, sample, source.notes, &speaker));
    layout->hash_keys |= source.choice->listed_count || column_choice_is_named(&choice);
    TRY(store_names(layout, sample, speaker));
    TRY(check_rivals(layout, sample));
    note_habits(layout, sample);
    titles_find(layout, sample, source.notes);
    return check_texts(layout, sample, source);
}

static void describe_column(const struct table_layout *layout, size_t column, struct buffer *out) {
    if (layout->header_line && layout->header[column].size)
        buffer_append_text(out, QUOTE(layout->header[column]));
    else
        buffer_printf(out, "column %zu", column + 1);
}

void table_layout_describe(const struct table_layout *layout, struct buffer *out) {
    buffer_printf(out, "layout %s", layout->named->name);
    if (!layout->dialect.form)
        buffer_printf(out, ", separator %s%s", separator_name(layout->dialect.separator),
                      layout->dialect.quoted ? " with spreadsheet quoting" : "");
    if (layout->header_line)
        buffer_printf(out, ", header on line %zu", layout->header_line);
    else if (!layout->named->columns)
        buffer_append_text(out, ", no header");
    buffer_append_text(out, "; key is ");
    describe_column(layout, layout->roles.key, out);
    buffer_append_text(out, layout->roles.text == NO_COLUMN ? ", no text" : ", text is ");
    if (layout->roles.text != NO_COLUMN)
        describe_column(layout, layout->roles.text, out);
    if (layout->roles.fallback != NO_COLUMN) {
        buffer_append_text(out, " (or ");
        describe_column(layout, layout->roles.fallback, out);
        buffer_append_text(out, " where that is empty)");
    }
}

void table_layout_fini(struct table_layout *layout) {
    buffer_fini(&layout->storage);
}
