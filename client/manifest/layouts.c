#include "layouts.h"

#include <ctype.h>
#include <stdlib.h>

#include "cells.h"
#include "json_path.h"
#include "separator.h"

/* ---- Lines with a syntax of their own ---- */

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

static void line_form_colon(struct line_cursor *cursor, struct split_row *row) {
    (void)cursor;
    splitter_add_cell(row, take_key_and_colon(row));
}

static void line_form_ita(struct line_cursor *cursor, struct split_row *row) {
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
static void line_form_festvox(struct line_cursor *cursor, struct split_row *row) {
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

static void line_form_baker(struct line_cursor *cursor, struct split_row *row) {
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

/* ---- Signatures of rows ---- */

static bool is_plain_key(struct slice cell) {
    return cell_is_identifier(cell) && !cell_has_any(cell, " \t|,;\"");
}

/* Not so where the colon is inside a longer key, as in `spk1:utt1 Hello` or `s3://a.wav,Hello`. */
static bool fits_colon(const struct split_row *row) {
    struct slice text = row->cells[1];
    size_t size = 0;
    while (size < text.size && text.data[size] < 0x80 && !strchr(" ,;", text.data[size]))
        size++;
    struct slice rest = slice_after(text, size);
    bool is_tight = text.size && text.data[-1] == ':' && size;
    bool ends_key = rest.size == 0 || rest.data[0] < 0x80;
    bool ends_cell = rest.size > 1 && strchr(",;", rest.data[0]) && rest.data[1] != ' ';
    return is_plain_key(row->cells[0]) && text.size && !cell_has_any(text, "|\t") &&
           !(is_tight && (ends_cell || (ends_key && cell_is_identifier(slice_of(text.data, size)))));
}

static bool fits_ita(const struct split_row *row) {
    size_t katakana = 0;
    size_t size;
    uint32_t c;
    for (struct slice rest = row->cells[2]; (size = utf8_decode(rest, &c)); rest = slice_after(rest, size)) {
        if (c >= 0x30a1 && c <= 0x30ff)
            katakana++;
        else if (c < 0x80 ? isalnum((int)c) : c > 0x3040 && c < 0xff00)
            return false;
    }
    return is_plain_key(row->cells[0]) && katakana;
}

static bool fits_festvox(const struct split_row *row) {
    return row->cells[0].size > 0;
}

static bool fits_baker(const struct split_row *row) {
    return cell_is_number(row->cells[0]) && !cell_is_ascii(row->cells[1]) &&
           cell_has_any(row->cells[2], "12345");
}

static bool is_command(struct slice cell) {
    struct slice program = cell_first_word(cell);
    return cell.size && cell.data[cell.size - 1] == '|' && !cell_has_any(program, "|") &&
           (memmem(cell.data, cell.size, " -", 2) || cell_has_any(cell, "/") ||
            cell_is_path(cell_trim(slice_of(cell.data, cell.size - 1))));
}

static bool may_be_wav_scp(const struct split_row *row) {
    struct slice key = row->cells[0];
    struct slice wav = row->cells[1];
    if (!wav.size || cell_has_any(key, "|,;\""))
        return false;
    bool is_file = cell_is_path(wav) && !cell_has_any(wav, "\t|") &&
                   (wav.data[0] == '/' || (cell_is_identifier(key) && !cell_has_any(wav, " ,;")));
    return is_file || is_command(wav);
}

static struct slice last_part(struct slice path) {
    size_t start = path.size;
    while (start && path.data[start - 1] != '/' && path.data[start - 1] != '\\')
        start--;
    return slice_after(path, start);
}

/* A line such as `clips/01 quay.wav` may be one path with a space. Not so if the file is named as the key
 * ends. */
static bool fits_wav_scp(const struct split_row *row) {
    struct slice name = last_part(row->cells[0]);
    struct slice wav = row->cells[1];
    struct slice file = last_part(wav);
    bool is_named =
        slice_starts_with(file, name) && slice_starts_with(slice_after(file, name.size), slice_of_text("."));
    return may_be_wav_scp(row) &&
           (name.size == row->cells[0].size || wav.data[0] == '/' || is_command(wav) || is_named);
}

static double seconds_of(struct slice cell) {
    return strtod(FORMAT("%.*s", (int)cell.size, (const char *)cell.data), NULL);
}

/* An end of -1 is the recording's end. A fifth word is a channel. */
static bool fits_segments(const struct split_row *row) {
    struct slice end = cell_first_word(row->cells[3]);
    struct slice channel = cell_trim(slice_after(row->cells[3], end.size));
    bool is_all_integers = cell_is_number(row->cells[1]) && !cell_has_any(row->raw, ".");
    return !is_all_integers && !cell_has_any(row->raw, "|,;") && cell_is_number(row->cells[2]) &&
           cell_is_number(end) && channel.size <= 2 &&
           (seconds_of(end) > seconds_of(row->cells[2]) || seconds_of(end) == -1);
}

static bool fits_wav2letter(const struct split_row *row) {
    return cell_is_audio_path(row->cells[1]) && cell_is_number(row->cells[2]) &&
           !cell_has_any(slice_of(row->raw.data, (size_t)(row->cells[2].data - row->raw.data)), "|,;");
}

static bool fits_fastspeech2(const struct split_row *row) {
    struct slice phones = row->cells[2];
    return phones.size >= 2 && phones.data[0] == '{' && phones.data[phones.size - 1] == '}' &&
           cell_is_label(row->cells[1]) && !cell_is_path(row->cells[3]) &&
           !(cell_is_number(row->cells[3]) && cell_has_any(row->cells[1], " "));
}

static bool is_language(struct slice cell) {
    static const char *const codes[] = {"zh", "en", "jp", "ja", "kr", "ko", "es", "fr", "yue", "zh_mix_en"};
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (cell_same_name(cell, slice_of_text(codes[i])))
            return true;
    return false;
}

static bool fits_melotts(const struct split_row *row) {
    return cell_is_label(row->cells[2]) && cell_is_number_list(row->cells[5]) &&
           cell_is_number_list(row->cells[6]) && !cell_is_number_list(row->cells[4]) &&
           !cell_is_number_list(row->cells[3]) && row->cells[5].size && row->cells[6].size;
}

/* Not so for `a.wav|Hello|en|ann` or `a.wav|turn it on|en|José`, whose last column is a name. */
static bool fits_gpt_sovits(const struct split_row *row) {
    struct slice speaker = row->cells[1];
    struct slice text = row->cells[3];
    bool may_be_words = speaker.size > text.size && (!cell_is_ascii(speaker) || cell_has_any(speaker, " "));
    return cell_is_audio_path(row->cells[0]) && cell_is_label(speaker) && is_language(row->cells[2]) &&
           !cell_is_path(text) && (!cell_is_label(text) || (!cell_is_ascii(text) && !may_be_words));
}

/* ---- Signatures of objects ---- */

static bool has(const json_t *object, const char *name) {
    return json_object_get(object, name) != NULL;
}

static bool fits_cut(const json_t *object) {
    json_t *fields = (json_t *)object;
    for (void *at = json_object_iter(fields); at; at = json_object_iter_next(fields, at))
        if (cell_name_rank(slice_of_text(json_object_iter_key(at)), ROLE_TEXT))
            return false;
    return has(object, "id") && json_is_array(json_object_get(object, "supervisions"));
}

static bool fits_supervision(const json_t *object) {
    return has(object, "id") && has(object, "recording_id") && has(object, "start") &&
           has(object, "duration");
}

static bool fits_nemo_segment(const json_t *object) {
    return has(object, "audio_filepath") && json_path_number(json_object_get(object, "offset"), &(double){0});
}

/* ---- The table ---- */

#define SPACED(count) .dialect = {.separator = SEPARATOR_SPACE, .width = (count)}

const struct layout layouts[] = {
    {"festvox", .dialect.form = line_form_festvox, .columns = "key,text", .fits_row = fits_festvox},
    {"baker", .dialect.form = line_form_baker, .columns = "key,text,pinyin", .fits_row = fits_baker},
    {"ita", .dialect.form = line_form_ita, .columns = "key,text,reading", .fits_row = fits_ita,
     .strict_form = "key:text,katakana"},
    {"colon", .dialect.form = line_form_colon, .columns = "key,text", .fits_row = fits_colon},
    {"wav.scp", SPACED(2), .columns = "key,wav", .fits_row = fits_wav_scp, .numbered = 1},
    {"segments", SPACED(4), .columns = "key,recording,start,end", .fits_row = fits_segments,
     .strict_form = "key recording start end"},
    {"wav2letter", SPACED(4), .columns = "key,wav,duration,text", .fits_row = fits_wav2letter,
     .strict_form = "key path duration text"},
    {"fastspeech2", .columns = "key,speaker,phones,text", .fits_row = fits_fastspeech2,
     .strict_form = "key|speaker|{phones}|text"},
    {"melotts", .columns = "key,speaker,language,text,phones,tones,word2ph", .fits_row = fits_melotts},
    {"gpt-sovits", .columns = "key,speaker,language,text", .fits_row = fits_gpt_sovits, .numbered = 2},
    {"kaldi-text", SPACED(2), .columns = "key,text"},
    {"spaces", SPACED(0)},
    {.name = "table"},

    {"lhotse-cuts", .is_json = true, .fits_object = fits_cut, .text = "supervisions.0.text",
     .list = "supervisions"},
    {"lhotse-supervisions", .is_json = true, .fits_object = fits_supervision},
    {"nemo-segments", .is_json = true, .fits_object = fits_nemo_segment, .offset = "offset"},
    {"jsonl", .is_json = true, .container = JSON_IN_LINES},
    {"json-array", .is_json = true, .container = JSON_IN_ARRAY},
    {"json-objects", .is_json = true, .container = JSON_IN_TURN},
    {"json-by-key", .is_json = true, .container = JSON_BY_KEY},
    {0},
};

/* Fits also what may as well be a list of paths with spaces. */
static const struct layout doubtful_wav_scp = {"wav.scp", SPACED(2), .columns = "key,wav",
                                               .fits_row = may_be_wav_scp};

status_t layout_by_name(const char *name, const struct layout **layout) {
    for (*layout = layouts; (*layout)->name; ++*layout)
        if (cell_same_name(slice_of_text((*layout)->name), slice_of_text(name)))
            return ST_OK;
    SCOPED_BUFFER names = {0};
    for (const struct layout *each = layouts; each->name; each++)
        buffer_printf(&names, "%s%s", names.size ? ", " : "", each->name);
    return fail(ST_BAD_ARGUMENT, "--layout takes one of %s; not %s", buffer_text(&names), QUOTE_TEXT(name));
}

/* ---- Finding a table's layout ---- */

static bool has_own_dialect(const struct layout *layout) {
    return layout && (layout->dialect.separator || layout->dialect.form);
}

status_t layout_dialect(const struct layout *layout, struct table_sample sample, struct dialect *dialect) {
    if (!has_own_dialect(layout))
        return separator_detect(sample, dialect);
    *dialect = layout->dialect;
    return ST_OK;
}

static size_t width_of(const struct layout *layout) {
    size_t width = 1;
    for (const char *at = layout->columns; *at; at++)
        width += *at == ',';
    return width;
}

/* More than half of the rows have to fit, so that a few broken ones are reported and do not change the
 * layout. A key counts once: where the first cells repeat, they are no keys, and the line was cut in a wrong
 * place. */
static bool fits(const struct layout *layout, struct table_sample sample, struct dialect dialect) {
    const struct split_row *row = sample.row;
    size_t width = width_of(layout);
    if (sample.choice->listed_count && sample.choice->listed_count != width)
        return false;
    json_t *seen = json_object();
    size_t rows = 0;
    size_t fitting = 0;
    for (; rows < SAMPLE_ROWS && table_sample_next(&sample, dialect); rows++) {
        if (row->problem || row->count < width || row->used > width || !layout->fits_row(row))
            continue;
        json_t *first = json_object_getn(seen, (const char *)row->cells[0].data, row->cells[0].size);
        json_t *line = json_stringn_nocheck((const char *)row->raw.data, row->raw.size);
        fitting += !first || json_equal(first, line) || !has_own_dialect(layout);
        json_object_setn_new_nocheck(seen, (const char *)row->cells[0].data, row->cells[0].size, line);
    }
    json_decref(seen);
    return fitting * 2 > rows;
}

/* A file with tabs is a table, whose key need not come first. */
static bool may_have(const struct layout *layout, struct dialect detected) {
    if (has_own_dialect(layout))
        return layout->dialect.form || detected.separator != '\t';
    return detected.separator != SEPARATOR_NONE && detected.separator != SEPARATOR_SPACE;
}

status_t layout_match(struct table_sample sample, const struct layout **found) {
    *found = NULL;
    struct dialect detected;
    if (separator_detect(sample, &detected) != ST_OK)
        detected = (struct dialect){0};
    if (detected.separator && detected.separator != SEPARATOR_SPACE && separator_has_header(sample, detected))
        return ST_OK;
    for (const struct layout *layout = layouts; layout->name && !*found; layout++)
        if (layout->fits_row && may_have(layout, detected) &&
            fits(layout, sample, has_own_dialect(layout) ? layout->dialect : detected))
            *found = layout;
    if (*found || detected.separator || !fits(&doubtful_wav_scp, sample, doubtful_wav_scp.dialect))
        return ST_OK;
    return fail(ST_BAD_VALUE,
                "each line could be a key and a path, or one path with a space; pass --layout wav.scp "
                "for the first, or --columns key for the second");
}
