#include "separator.h"

#include "text.h"

/* Counts of sampled lines. */
struct votes {
    size_t lines;
    size_t holding[COUNT_OF(separators)];
    size_t after_key[COUNT_OF(separators)]; /* it is the first, and follows something like a key */
    size_t after_word[COUNT_OF(separators)];
    size_t spaced; /* an identifier, a space, and no separator next */
    size_t two_words;
    size_t lone_paths;
};

static const struct dialect whole_lines = {.separator = SEPARATOR_NONE};

const char *separator_name(char separator) {
    static const char *const names[] = {"\"|\"", "tab", "\";\"", "\",\""};
    const char *found = memchr(separators, separator, sizeof separators);
    return found ? names[found - separators] : separator == SEPARATOR_SPACE ? "space" : "none";
}

static void vote(struct votes *votes, struct slice line) {
    votes->lines++;
    for (size_t i = 0; i < COUNT_OF(separators); i++)
        votes->holding[i] += memchr(line.data, separators[i], line.size) != NULL;
    const uint8_t *closing = line.data[0] == '"' ? memchr(line.data + 1, '"', line.size - 1) : NULL;
    size_t end = closing ? (size_t)(closing - line.data) : 0;
    while (end < line.size && !memchr(separators, line.data[end], sizeof separators))
        end++;
    struct slice first = cell_trim(slice_of(line.data, end));
    struct slice word = cell_first_word(first);
    bool one_word = closing || word.size == first.size;
    bool is_path = cell_is_audio_path(first);
    bool spaced = !one_word && cell_is_identifier(word);
    votes->two_words += !one_word;
    if (end == line.size) {
        /* A key before the path has no slash, as a folder with a space in its name would. */
        bool lone = is_path && !(spaced && !cell_has_any(word, "/\\"));
        votes->lone_paths += lone;
        votes->spaced += spaced && !lone;
        return;
    }
    size_t i = (size_t)((const char *)memchr(separators, line.data[end], sizeof separators) - separators);
    bool tight = end + 1 == line.size || line.data[end + 1] != ' ';
    if (is_path || (one_word && cell_is_identifier(first)) || (tight && !spaced))
        votes->after_key[i]++;
    else if (one_word)
        votes->after_word[i]++;
    else
        votes->spaced += spaced;
}

/* The separator that follows the key in most lines wins. A third of the lines is enough, since keys that are
 * plain words cast no vote. Without a winner, a file of mostly paths or single words is a list of keys. */
static bool elect(const struct votes *votes, const struct column_choice *choice, char *separator) {
    bool told = choice->listed_count > 1 || column_choice_is_named(choice);
    size_t best = 0;
    for (size_t i = 0; i < COUNT_OF(separators); i++) {
        bool rare = separators[i] == '|' || separators[i] == '\t';
        /* A rare separator on most lines settles it, unless another one comes between it and the key. */
        bool common = rare && votes->holding[i] * 2 > votes->lines;
        size_t count = votes->after_key[i] + (rare || told ? votes->after_word[i] : 0);
        if (common && (count || votes->spaced || votes->two_words * 2 > votes->lines))
            count = votes->holding[i];
        if (count > best) {
            best = count;
            *separator = separators[i];
        }
    }
    size_t spaced = told && best * 2 < votes->lines ? votes->two_words : votes->spaced;
    if (spaced > best) {
        best = spaced;
        *separator = SEPARATOR_SPACE;
    }
    if (best * 3 >= votes->lines && best >= votes->lone_paths)
        return true;
    *separator = SEPARATOR_NONE;
    return choice->listed_count == 1 ||
           (votes->lone_paths + votes->lines - votes->two_words) * 2 > votes->lines;
}

bool separator_has_header(struct table_sample sample, struct dialect dialect) {
    for (size_t i = 0; i <= MAX_TITLE_ROWS && table_sample_next(&sample, dialect); i++)
        if (sample.row->used > 1 && column_choice_is_header(sample.choice, sample.row))
            return true;
    return false;
}

/* Whether a cell is in quotes, with every quote inside it doubled. */
static bool is_wrapped(struct slice cell) {
    if (cell.size < 2 || cell.data[0] != '"' || cell.data[cell.size - 1] != '"')
        return false;
    bool unpaired = false;
    for (size_t i = 1; i + 1 < cell.size; i++) {
        if (cell.data[i] == '"')
            unpaired = !unpaired;
        else if (unpaired)
            return false;
    }
    return !unpaired;
}

/* Quotes in pipe and tab files are text, unless a CSV writer clearly put them there. */
static bool written_with_quotes(struct table_sample sample, char separator) {
    size_t rows = 0;
    size_t wrapped_keys = 0;
    bool doubled = false;
    bool bare = false;
    for (; rows < SAMPLE_ROWS && table_sample_next(&sample, (struct dialect){.separator = separator});
         rows++) {
        wrapped_keys += is_wrapped(sample.row->cells[0]);
        for (size_t i = 0; i < sample.row->used; i++) {
            struct slice cell = sample.row->cells[i];
            if (is_wrapped(cell))
                doubled |= cell_has_any(slice_of(cell.data + 1, cell.size - 2), "\"");
            else
                bare |= cell_has_any(cell, "\"");
        }
    }
    return wrapped_keys * 2 > rows || (doubled && !bare);
}

static status_t find_separator(struct table_sample sample, char *separator) {
    struct table_sample ahead = sample;
    if (!table_sample_next(&ahead, whole_lines))
        return fail(ST_BAD_VALUE, "it is empty; a manifest has rows such as key|text");
    struct slice first_line = sample.row->raw;
    if (separator_declared(first_line, separator))
        return ST_OK;
    for (size_t i = 0; i < COUNT_OF(separators); i++) {
        *separator = separators[i];
        if (separator_has_header(sample, (struct dialect){.separator = *separator, .quoted = true}))
            return ST_OK;
    }
    struct votes votes = {0};
    while (votes.lines < SAMPLE_ROWS && table_sample_next(&sample, whole_lines))
        vote(&votes, sample.row->raw);
    if (elect(&votes, sample.choice, separator))
        return ST_OK;
    return fail(
        ST_BAD_VALUE,
        "cannot tell a key and a text apart in %s; write rows as key|text, or pass --columns key,text "
        "if they start with a key",
        QUOTE(first_line));
}

status_t separator_detect(struct table_sample sample, struct dialect *dialect) {
    *dialect = (struct dialect){.width = 2};
    TRY(find_separator(sample, &dialect->separator));
    char separator = dialect->separator;
    dialect->quoted = separator == ',' || separator == ';' ||
                      ((separator == '|' || separator == '\t') && written_with_quotes(sample, separator));
    return ST_OK;
}
