#include "table_layout.h"

#include "column_guess.h"
#include "column_profile.h"
#include "separator.h"

/* ---- The lines above a header: titles, or rows of a file that was joined to it ---- */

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
static enum above_header judge_title(const struct table_layout *layout, struct table_sample start) {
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

static void find_titles(struct table_layout *layout, struct table_sample sample, struct buffer *notes) {
    struct table_sample start = sample;
    for (size_t i = 0; i < MAX_TITLE_ROWS && table_sample_next(&sample, layout->dialect) &&
                       sample.row->line < layout->header_line;
         i++) {
        struct slice raw = sample.row->raw;
        layout->above[i].line = sample.row->line;
        layout->above[i].kind = judge_title(layout, start);
        if (layout->above[i].kind == ABOVE_TITLE)
            buffer_printf(notes, "note: line %zu, %s, is skipped as a title\n", layout->above[i].line,
                          QUOTE(raw));
    }
}

/* ---- The header and the columns ---- */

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

static void append_name(struct table_layout *layout, struct table_sample sample, size_t column) {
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
    else if (column == layout->speaker_column)
        buffer_append_text(out, "speaker");
    else
        buffer_printf(out, "column%zu", column + 1);
}

static status_t store_names(struct table_layout *layout, struct table_sample sample) {
    for (size_t i = 0; i < layout->width; i++) {
        size_t start = layout->storage.size;
        append_name(layout, sample, i);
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

static void find_habits(struct table_layout *layout, struct table_sample sample) {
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

static status_t find_columns(struct table_layout *layout, struct table_sample sample) {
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
    return column_guess(layout, sample);
}

/* ---- Whether the texts are texts ---- */

static status_t check_rivals(const struct table_layout *layout, struct table_sample sample) {
    const struct split_row *row = sample.row;
    struct rival_vote vote = {0};
    while (layout->header_line && table_sample_next(&sample, layout->dialect))
        if (row->line > layout->header_line &&
            !rival_vote_add(&vote, sample.choice, layout->header, row->cells,
                            smaller(row->count, layout->width)))
            break;
    return rival_vote_check(&vote);
}

/* What to do if the column is not the text. */
static struct formatted other_reading(const struct table_layout *layout, const struct column_choice *choice,
                                      struct text_doubt doubt) {
    size_t width = layout->width;
    if (doubt.trait == LED_BY_IDENTIFIER)
        return text_format("--columns %s if that word is no part of it",
                           column_listing(width + 1, layout->roles.key, width).text);
    if (choice->text_optional)
        return text_format("--columns %s if no text is needed",
                           column_listing(width, layout->roles.key, NO_COLUMN).text);
    if (doubt.trait == PHONES)
        return text_format("give a file with the text, or use --ipa with the phones' --symbols");
    return text_format("give a file with the text%s", doubt.trait == IPA ? ", or use --ipa" : "");
}

static status_t check_text_column(const struct table_layout *layout, struct table_sample sample,
                                  bool has_own_columns) {
    const struct column_choice *choice = sample.choice;
    size_t text = layout->roles.text;
    if (!layout->is_guessed || choice->named[ROLE_TEXT].size || (has_own_columns && layout->is_chosen))
        return ST_OK;
    struct column_profile profile = {0};
    for (size_t i = 0; i < SAMPLE_ROWS && table_sample_next(&sample, layout->dialect); i++)
        column_profile_add(&profile, splitter_cell(sample.row, text), NO_SLICE);
    struct text_doubt doubt = column_profile_doubt(&profile, layout->dialect.separator, choice->wants_phones);
    if (!doubt.cause)
        return ST_OK;
    struct slice name = layout->names[text];
    struct formatted as_text = has_own_columns
                                   ? text_format("text=%.*s", (int)name.size, (const char *)name.data)
                                   : column_listing(layout->width, layout->roles.key, text);
    return fail(ST_BAD_VALUE, "column %zu %s; pass --columns %s if it is the text, or %s", text + 1,
                doubt.cause, as_text.text, other_reading(layout, choice, doubt).text);
}

/* A spreadsheet that saves with tabs puts each cell with a comma in quotes. */
static status_t check_quotes(const struct table_layout *layout, struct table_sample sample) {
    if (layout->dialect.separator != '\t' || layout->dialect.quoted || layout->is_chosen)
        return ST_OK;
    bool has_quotes = false;
    for (size_t i = 0; i < SAMPLE_ROWS && table_sample_next(&sample, layout->dialect); i++) {
        struct slice text = splitter_cell(sample.row, layout->roles.text);
        bool in_quotes = text.size && text.data[0] == '"' && text.data[text.size - 1] == '"';
        if (in_quotes != cell_has_any(text, ","))
            return ST_OK;
        has_quotes |= in_quotes;
    }
    if (!has_quotes)
        return ST_OK;
    return fail(
        ST_BAD_VALUE,
        "just the texts with a comma stand in quotes; save the file as CSV if a spreadsheet has added "
        "them, or pass --layout %s if they belong to the texts",
        layout->named->name);
}

status_t table_layout_init(struct table_layout *layout, struct row_source source, struct split_row *row) {
    struct column_choice choice = *source.choice;
    struct table_sample sample = {source.start, &choice, row};
    layout->speaker_column = layout->number_column = NO_COLUMN;
    layout->is_chosen = source.layout != NULL;
    if (!(layout->named = source.layout))
        TRY(layout_match(sample, &layout->named));
    TRY(layout_dialect(layout->named, sample, &layout->dialect));
    struct table_sample ahead = sample;
    if (!table_sample_next(&ahead, (struct dialect){.separator = layout->dialect.separator, .width = 2}))
        return fail(ST_BAD_VALUE, "it is empty but for separators; a manifest has rows such as key|text");
    bool has_own_columns = layout->named && layout->named->columns;
    TRY(has_own_columns ? use_named(layout, &choice) : find_columns(layout, sample));
    layout->hash_keys |= source.choice->listed_count || column_choice_is_named(&choice);
    TRY(store_names(layout, sample));
    TRY(check_rivals(layout, sample));
    find_habits(layout, sample);
    find_titles(layout, sample, source.notes);
    status_t status = check_text_column(layout, sample, has_own_columns);
    failure_save(source.text_refusal, status == ST_OK ? check_quotes(layout, sample) : status);
    return ST_OK;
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
