#include "column_guess.h"

#include <stdlib.h>

#include "column_profile.h"
#include "layouts.h"
#include "separator.h"

/* On a tie the smaller count wins, so that the longer rows are reported instead of shortened. */
static size_t usual_count(struct table_sample sample, struct dialect dialect) {
    size_t rows_with[MAX_COLUMNS + 1] = {0};
    for (size_t i = 0; i < SAMPLE_ROWS && table_sample_next(&sample, dialect); i++)
        rows_with[sample.row->count]++;
    size_t usual = 2;
    for (size_t count = 3; count <= MAX_COLUMNS; count++)
        if (rows_with[count] > rows_with[usual])
            usual = count;
    return rows_with[usual] ? usual : 1;
}

static void profile(struct table_sample sample, struct dialect dialect, size_t count,
                    struct column_profile *columns) {
    const struct split_row *row = sample.row;
    for (size_t i = 0; i < SAMPLE_ROWS && table_sample_next(&sample, dialect); i++)
        for (size_t at = 0; row->count >= count && row->used <= count && at < row->used; at++)
            column_profile_add(&columns[at], row->cells[at], at ? row->cells[at - 1] : NO_SLICE);
}

/* Whether the row is made of plain words where the rows below it have numbers or identifiers. */
static bool looks_like_header(const struct split_row *row, const struct column_profile *columns,
                              size_t width) {
    bool stands_out = false;
    for (size_t i = 0; i < row->used; i++) {
        struct slice cell = row->cells[i];
        if (i >= width || !cell_is_label(cell) || cell_is_number(cell) || cell_is_audio_path(cell) ||
            (i == 0 && cell_has_any(cell, "0123456789/\\")))
            return false;
        size_t others = columns[i].counts[FILLED] - (columns[i].counts[FILLED] > 0);
        size_t identifiers = columns[i].counts[IDENTIFIER];
        identifiers -= identifiers && cell_is_identifier(cell);
        bool below_differ = cell_is_identifier(cell)
                                ? mostly(&columns[i], PATH) || columns[i].counts[LABEL] < others / 2
                                : identifiers * 4 >= others * 3;
        stands_out |= cell.size && others &&
                      (below_differ || columns[i].counts[NUMBER] == others ||
                       columns[i].counts[PATH] == others || cell_name_rank(cell, i ? ROLE_TEXT : ROLE_KEY));
    }
    return stands_out && row->used == width;
}

static status_t check_first_row(const struct table_layout *layout, struct table_sample sample,
                                const struct column_profile *columns) {
    const struct split_row *row = sample.row;
    for (size_t i = 0; i <= MAX_TITLE_ROWS && table_sample_next(&sample, layout->dialect); i++) {
        if (row->used < smaller(layout->width, 2))
            continue;
        if (!looks_like_header(row, columns, layout->width))
            break;
        const char *list =
            sample.choice->listed_count ? "as well" : "and list the columns, as in --columns key,text,";
        return fail(ST_BAD_VALUE,
                    "line %zu, %s, looks like a header with unknown names; pass --columns key=NAME,text=NAME "
                    "if it is one, or --layout %s %s if it is a row",
                    row->line, QUOTE(row->raw), layout->named->name, list);
    }
    return ST_OK;
}

static size_t guess_key(const struct column_profile *columns, size_t width) {
    const struct column_profile *first = &columns[0];
    if (mostly(first, PATH) ||
        (mostly(first, IDENTIFIER) && !mostly(first, NUMBER) && !mostly(first, REPEATED)))
        return 0;
    for (size_t i = 1; i < width; i++)
        if (mostly(&columns[i], PATH))
            return i;
    for (size_t i = 0; i < width; i++) {
        bool unusable = !first->counts[FILLED] || !(mostly(first, LABEL) || mostly(first, IDENTIFIER));
        if (unusable && mostly(&columns[i], IDENTIFIER) && !mostly(&columns[i], REPEATED))
            return i;
    }
    return 0;
}

/* Rules out the columns with a trait, unless that would leave none. Returns how many are left. */
static size_t rule_out(struct column_profile *columns, size_t width, enum trait trait) {
    size_t before = 0;
    size_t after = 0;
    for (size_t i = 0; i < width; i++) {
        before += columns[i].may_be_text;
        after += columns[i].may_be_text && !mostly(&columns[i], trait);
    }
    for (size_t i = 0; after && i < width; i++)
        columns[i].may_be_text &= !mostly(&columns[i], trait);
    return after ? after : before;
}

/* Rules out the columns without a trait, unless that would leave none. */
static void prefer(struct column_profile *columns, size_t width, enum trait trait) {
    bool any = false;
    for (size_t i = 0; i < width; i++)
        any |= columns[i].may_be_text && mostly(&columns[i], trait);
    for (size_t i = 0; any && i < width; i++)
        columns[i].may_be_text &= mostly(&columns[i], trait);
}

static bool reads_as_prose(const struct column_profile *column) {
    return column->may_be_text && !mostly(column, REPEATED) && !mostly(column, LABEL) &&
           !mostly(column, IDENTIFIER);
}

/* Beside a column of sentences, short names that recur are speakers or languages. */
static void rule_out_names(struct column_profile *columns, size_t width) {
    bool any_prose = false;
    for (size_t i = 0; i < width; i++)
        any_prose |= reads_as_prose(&columns[i]);
    for (size_t i = 0; any_prose && i < width; i++)
        if (mostly(&columns[i], LABEL) && mostly(&columns[i], REPEATED))
            columns[i].may_be_text = false;
}

/* Phones take up to three times the room of their words, which tells the words from a speaker's name. */
static void rule_out_phones(struct column_profile *columns, size_t width) {
    for (size_t i = 0; i < width; i++)
        for (size_t other = 0; mostly(&columns[i], PHONES) && other < width; other++)
            if (columns[other].may_be_text && !mostly(&columns[other], PHONES) &&
                !mostly(&columns[other], IDENTIFIER) && columns[other].bytes * 3 >= columns[i].bytes &&
                !(mostly(&columns[other], REPEATED) && !mostly(&columns[i], REPEATED)))
                columns[i].may_be_text = false;
}

static bool hides_columns(const struct table_layout *layout, const struct column_profile *column) {
    return layout->dialect.separator == SEPARATOR_SPACE && mostly(column, LED_BY_DATA) &&
           column->counts[FILLED] > 1;
}

static void find_candidates(const struct table_layout *layout, struct column_profile *columns,
                            bool wants_phones) {
    size_t width = layout->width;
    for (size_t i = 0; i < width; i++)
        columns[i].may_be_text = i != layout->roles.key && columns[i].counts[FILLED] &&
                                 !mostly(&columns[i], NUMBER) && !mostly(&columns[i], ANY_PATH) &&
                                 !hides_columns(layout, &columns[i]);
    if (wants_phones) {
        prefer(columns, width, IPA);
        prefer(columns, width, PHONES);
    }
    rule_out(columns, width, NUMBER_LIST);
    rule_out_names(columns, width);
    rule_out_phones(columns, width);
    for (size_t i = 0; i < width; i++)
        columns[i].is_rival = columns[i].may_be_text;
}

/* False where several columns could be the parts of one text. */
static bool guess_text(struct table_layout *layout, struct column_profile *columns) {
    struct column_roles *roles = &layout->roles;
    size_t width = layout->width;
    for (size_t i = 1; i < width; i++) {
        if (columns[i].may_be_text && columns[i - 1].may_be_text && mostly(&columns[i], LIKE_PREVIOUS)) {
            /* Normalising spells numbers out. */
            bool raw_is_last = columns[i].counts[DIGITS] && !columns[i - 1].counts[DIGITS];
            roles->text = raw_is_last ? i - 1 : i;
            roles->fallback = raw_is_last ? i : i - 1;
            return true;
        }
    }
    /* Between commas, a few words may well be the start of a sentence that nobody quoted. */
    bool in_prose = layout->dialect.separator == ',' || layout->dialect.separator == ';';
    size_t left = rule_out(columns, width, IDENTIFIER);
    if (!in_prose)
        rule_out(columns, width, LABEL);
    if (left > 1)
        left = rule_out(columns, width, REPEATED);
    if (left > 1 && !in_prose)
        rule_out(columns, width, ONE_WORD);
    for (size_t i = width; i-- > 0;)
        if (columns[i].may_be_text)
            roles->text = i;
    return left <= 1 || !in_prose;
}

/* A column that may as well be the text, or NO_COLUMN. */
static size_t find_rival_text(const struct table_layout *layout, const struct column_profile *columns) {
    const struct column_profile *text = &columns[layout->roles.text];
    for (size_t i = 0; i < layout->width; i++) {
        const struct column_profile *other = &columns[i];
        /* Words that repeat are a title or a description, unless the key repeats too. */
        bool is_no_worse = (!mostly(other, IDENTIFIER) || mostly(text, IDENTIFIER)) &&
                           (!mostly(other, LABEL) || mostly(text, LABEL)) &&
                           (!mostly(other, REPEATED) || mostly(text, REPEATED) ||
                            mostly(&columns[layout->roles.key], REPEATED));
        bool has_more_words = mostly(text, LABEL) && mostly(text, ONE_WORD) && !mostly(other, ONE_WORD);
        if (other->is_rival && other != text && i != layout->roles.fallback &&
            (is_no_worse || has_more_words))
            return i;
    }
    return NO_COLUMN;
}

static bool may_be_key(const struct column_profile *column) {
    return mostly(column, IDENTIFIER) && !mostly(column, NUMBER);
}

/* Where the key repeats, a column that tells the rows apart. Or NO_COLUMN. */
static size_t find_rival_key(const struct table_layout *layout, const struct column_profile *columns) {
    for (size_t i = 0; mostly(&columns[layout->roles.key], REPEATED) && i < layout->width; i++)
        if (i != layout->roles.text && i != layout->roles.fallback && may_be_key(&columns[i]) &&
            !mostly(&columns[i], REPEATED))
            return i;
    return NO_COLUMN;
}

static status_t check_rivals(const struct table_layout *layout, const struct column_choice *choice,
                             const struct column_profile *columns) {
    struct column_roles roles = layout->roles;
    size_t rival = roles.text == NO_COLUMN ? NO_COLUMN : find_rival_text(layout, columns);
    if (rival != NO_COLUMN) {
        size_t first = smaller(rival, roles.text);
        size_t second = larger(rival, roles.text);
        /* A row may hold two clips, each with its key before its text. */
        size_t second_key = roles.key;
        for (size_t i = second - 1; roles.key < first && i > first; i--)
            if (may_be_key(&columns[i]) && !mostly(&columns[i], REPEATED) &&
                mostly(&columns[i], PATH) == mostly(&columns[roles.key], PATH))
                second_key = i;
        return fail(ST_BAD_VALUE,
                    "both column %zu and column %zu could be the text; pass --columns %s for the first, or "
                    "--columns %s for the second",
                    first + 1, second + 1, column_listing(layout->width, roles.key, first).text,
                    column_listing(layout->width, second_key, second).text);
    }
    if (choice->in_key.size || (rival = find_rival_key(layout, columns)) == NO_COLUMN)
        return ST_OK;
    return fail(
        ST_BAD_VALUE,
        "both column %zu, which repeats, and column %zu could be the key; pass --columns %s for the first, "
        "or --columns %s for the second",
        roles.key + 1, rival + 1, column_listing(layout->width, roles.key, roles.text).text,
        column_listing(layout->width, rival, roles.text).text);
}

static status_t fail_with_hidden_columns(const struct column_profile *columns) {
    if (mostly(&columns[0], REPEATED))
        return fail(ST_BAD_VALUE,
                    "its rows have times or paths before the text, and their keys repeat, as in a CTM or "
                    "STM file; make a file with a row for each clip, with its own key and its text");
    size_t width = columns[1].data_words + 2;
    return fail(ST_BAD_VALUE,
                "its rows have a path or a number between the key and the text; list the columns, as in "
                "--columns %s, or pass --layout kaldi-text if all of it is text",
                column_listing(width, 0, width - 1).text);
}

static size_t guess_speaker(struct table_layout *layout, const struct column_profile *columns) {
    struct column_roles roles = layout->roles;
    for (size_t i = roles.key + 1; i < layout->width; i++) {
        if (i == roles.text || i == roles.fallback || mostly(&columns[i], PATH) ||
            !mostly(&columns[i], LABEL))
            continue;
        if (mostly(&columns[i], NUMBER))
            layout->number_column = i;
        return i;
    }
    return NO_COLUMN;
}

static status_t use_list(struct table_layout *layout, const struct column_choice *choice, size_t count,
                         const struct column_profile *columns) {
    if (choice->listed_count < layout->width || choice->listed_count > count ||
        (layout->dialect.separator == SEPARATOR_SPACE && choice->listed_count > larger(layout->width, 2)))
        return fail(ST_BAD_VALUE, "--columns lists %zu, but most rows have %zu (separator %s); list them all",
                    choice->listed_count, layout->width, separator_name(layout->dialect.separator));
    layout->width = choice->listed_count;
    layout->roles = column_choice_listed_roles(choice);
    for (size_t i = 1; layout->dialect.separator == SEPARATOR_SPACE && i + 1 < layout->width; i++)
        if (i != layout->roles.text && mostly(&columns[i], NUMBER))
            layout->number_column = i;
    return ST_OK;
}

static status_t assign_roles(struct table_layout *layout, const struct column_choice *choice,
                             struct column_profile *columns) {
    const char *separator = separator_name(layout->dialect.separator);
    layout->roles = (struct column_roles){guess_key(columns, layout->width), NO_COLUMN, NO_COLUMN};
    layout->hash_keys = mostly(&columns[layout->roles.key], HASH);
    find_candidates(layout, columns, choice->wants_phones);
    if (!guess_text(layout, columns))
        return fail(ST_BAD_VALUE,
                    "cannot tell which of its %zu columns (separator %s) is the text; list them, as in "
                    "--columns key,speaker,text, or quote texts with a separator",
                    layout->width, separator);
    if (layout->width == 2 && hides_columns(layout, &columns[1]))
        return fail_with_hidden_columns(columns);
    if (!column_choice_is_met(choice, layout->roles))
        return fail(ST_BAD_VALUE,
                    "it has no column of text (separator %s), only keys, paths or numbers; write rows as "
                    "key|text, or pass --columns key,text",
                    separator);
    return check_rivals(layout, choice, columns);
}

static status_t use_profiles(struct table_layout *layout, struct table_sample sample, size_t count,
                             struct column_profile *columns) {
    const struct column_choice *choice = sample.choice;
    layout->width = count;
    while (layout->width > 1 && !columns[layout->width - 1].counts[FILLED])
        layout->width--;
    /* A list with --layout says that the first row is data, however it looks. */
    if (!choice->listed_count || !layout->is_chosen)
        TRY(check_first_row(layout, sample, columns));
    if (choice->listed_count)
        return use_list(layout, choice, count, columns);
    TRY(assign_roles(layout, choice, columns));
    layout->speaker_column = guess_speaker(layout, columns);
    return ST_OK;
}

status_t column_guess(struct table_layout *layout, struct table_sample sample) {
    size_t count = usual_count(sample, layout->dialect);
    struct column_profile *columns = calloc(count, sizeof *columns);
    if (!columns)
        return fail_memory();
    profile(sample, layout->dialect, count, columns);
    status_t status = use_profiles(layout, sample, count, columns);
    free(columns);
    return status;
}
