#include "cells.h"

#include <ctype.h>

enum { MAX_LABEL_SIZE = 40, MAX_LABEL_WORDS = 3, MAX_COMPARED_SIZE = 200, ALIKE_RUN = 4 };

/* Each list is in order of preference. */
static const char *const key_names[] = {"key",
                                        "id",
                                        "utt_id",
                                        "utterance_id",
                                        "utt",
                                        "audio_filepath",
                                        "audio_file",
                                        "audio_path",
                                        "path",
                                        "file_name",
                                        "file_path",
                                        "file",
                                        "audio_filename",
                                        "wav_filename",
                                        "wav_path",
                                        "wav_file",
                                        "wav",
                                        "audio",
                                        "audio_id",
                                        "file_id",
                                        "clip_id",
                                        "clip",
                                        "segment_id",
                                        "sample_id",
                                        "recording",
                                        "name",
                                        NULL};
static const char *const text_names[] = {"text",      "sentence", "transcript", "transcription",
                                         "raw_text",  "words",    "wrd",        "txt",
                                         "utterance", "prompt",   "caption",    NULL};
static const char *const normalised_names[] = {"normalized_text",
                                               "normalised_text",
                                               "text_normalized",
                                               "text_normalised",
                                               "normalized_transcription",
                                               "normalised_transcription",
                                               "normalized_transcript",
                                               "normalised_transcript",
                                               "normalized",
                                               "normalised",
                                               NULL};
static const char *const phone_names[] = {"ipa",        "phonemes", "phoneme", "phones",
                                          "phonemized", "pinyin",   NULL};

static const char *const wide_spaces[] = {"\xc2\xa0", "\xe2\x80\x8b", "\xe2\x80\xaf", "\xe3\x80\x80",
                                          UTF8_MARK};

static bool ends_with(struct slice cell, const char *end) {
    size_t size = strlen(end);
    return cell.size >= size && strncasecmp((const char *)cell.data + cell.size - size, end, size) == 0;
}

static bool ends_with_any(struct slice cell, const char *const *ends, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (ends_with(cell, ends[i]))
            return true;
    return false;
}

static size_t space_at_edge(struct slice cell, bool at_end) {
    if (!cell.size)
        return 0;
    uint8_t byte = cell.data[at_end ? cell.size - 1 : 0];
    if (byte < 0x80)
        return byte == ' ' || (byte >= '\t' && byte <= '\r') || byte == 0x1a /* DOS's end of file */;
    for (size_t i = 0; i < COUNT_OF(wide_spaces); i++) {
        struct slice space = slice_of_text(wide_spaces[i]);
        if (cell.size >= space.size &&
            slice_starts_with(slice_after(cell, at_end ? cell.size - space.size : 0), space))
            return space.size;
    }
    return 0;
}

struct slice cell_trim_start(struct slice cell) {
    for (size_t size; (size = space_at_edge(cell, false));)
        cell = slice_after(cell, size);
    return cell;
}

struct slice cell_trim(struct slice cell) {
    size_t size;
    cell = cell_trim_start(cell);
    while ((size = space_at_edge(cell, true)))
        cell.size -= size;
    return cell;
}

bool cell_has_any(struct slice cell, const char *bytes) {
    for (; cell.size && *bytes; bytes++)
        if (memchr(cell.data, *bytes, cell.size))
            return true;
    return false;
}

struct slice cell_first_word(struct slice cell) {
    size_t size = 0;
    while (size < cell.size && !space_at_edge(slice_after(cell, size), false))
        size++;
    return slice_of(cell.data, size);
}

bool cell_is_number(struct slice cell) {
    for (size_t i = 0; i < cell.size; i++) {
        uint8_t byte = cell.data[i];
        if (!isdigit(byte) && byte != '.' && byte != ',' && !(i == 0 && (byte == '-' || byte == '+')))
            return false;
    }
    return cell.size && isdigit(cell.data[cell.size - 1]);
}

bool cell_is_number_list(struct slice cell) {
    for (size_t i = 0; i < cell.size; i++)
        if (!strchr("0123456789 ,.:-[]", cell.data[i]))
            return false;
    return true;
}

bool cell_is_ascii(struct slice cell) {
    uint8_t all_bits = 0;
    for (size_t i = 0; i < cell.size; i++)
        all_bits |= cell.data[i];
    return all_bits < 0x80;
}

bool cell_is_audio_path(struct slice cell) {
    static const char *const endings[] = {".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".sph", ".webm"};
    return ends_with_any(cell, endings, COUNT_OF(endings));
}

bool cell_is_path(struct slice cell) {
    static const char *const endings[] = {".npy", ".npz",      ".pt",   ".pth", ".ark",  ".txt",
                                          ".lab", ".textgrid", ".json", ".aac", ".aiff", ".wma",
                                          ".mp4", ".pcm",      ".h5",   ".wv1"};
    if (cell_is_audio_path(cell))
        return true;
    return cell.size > 1 && !cell_has_any(cell, " ") &&
           (ends_with_any(cell, endings, COUNT_OF(endings)) || memmem(cell.data, cell.size, ".ark:", 5) ||
            memmem(cell.data, cell.size, "://", 3) ||
            (cell.data[0] == '/' && cell.data[cell.size - 1] != '/' && cell_is_ascii(cell)));
}

bool cell_is_identifier(struct slice cell) {
    return (cell_has_any(cell, "0123456789/\\_") && !cell_has_any(cell, " \t")) || cell_is_audio_path(cell);
}

bool cell_ends_in_mark(struct slice cell) {
    static const char *const stops[] = {".", "!", "?", ",", ";", "\"", "…", "”", "。", "！", "？", "।", "؟"};
    return ends_with_any(cell, stops, COUNT_OF(stops));
}

bool cell_is_label(struct slice cell) {
    if (cell.size > MAX_LABEL_SIZE || cell_ends_in_mark(cell))
        return false;
    size_t words = 1;
    for (size_t i = 0; i < cell.size; i++)
        words += cell.data[i] == ' ';
    return words <= MAX_LABEL_WORDS;
}

bool cells_are_alike(struct slice a, struct slice b) {
    if (!a.size || !b.size || a.size > 2 * b.size || b.size > 4 * a.size)
        return false;
    size_t a_size = smaller(a.size, MAX_COMPARED_SIZE);
    size_t b_size = smaller(b.size, 2 * MAX_COMPARED_SIZE);
    size_t run = smaller(a_size, ALIKE_RUN);
    size_t runs = a_size / run;
    size_t shared = 0;
    for (size_t i = 0; i < runs; i++)
        for (size_t at = 0; at + run <= b_size; at++)
            if (strncasecmp((const char *)a.data + i * run, (const char *)b.data + at, run) == 0) {
                shared++;
                break;
            }
    return shared * 3 >= runs;
}

static int class_of(uint8_t byte) {
    return isdigit(byte) ? '0' : isalpha(byte) || byte >= 0x80 ? 'a' : byte;
}

static int take_run(struct slice *cell) {
    int class = cell->size ? class_of(cell->data[0]) : -1;
    while (cell->size && class_of(cell->data[0]) == class)
        *cell = slice_after(*cell, 1);
    return class;
}

bool cells_have_one_shape(struct slice a, struct slice b) {
    for (int class = take_run(&a); class == take_run(&b); class = take_run(&a))
        if (class < 0)
            return true;
    return false;
}

void cell_append_name(struct buffer *out, struct slice cell) {
    cell = cell_trim(cell);
    uint8_t *name = cell.size ? buffer_extend(out, cell.size) : NULL;
    for (size_t i = 0; name && i < cell.size; i++) {
        uint8_t byte = cell.data[i];
        name[i] = isspace(byte) || byte == '-' ? '_' : byte < 0x80 ? (uint8_t)tolower(byte) : byte;
    }
}

static int next_letter(struct slice *name) {
    while (name->size) {
        size_t space = space_at_edge(*name, false);
        uint8_t byte = name->data[0];
        *name = slice_after(*name, larger(space, 1));
        if (!space && byte != '_' && byte != '-' && byte != '#')
            return byte < 0x80 ? tolower(byte) : byte;
    }
    return -1;
}

bool cell_same_name(struct slice a, struct slice b) {
    for (int letter = next_letter(&a); letter == next_letter(&b); letter = next_letter(&a))
        if (letter < 0)
            return true;
    return false;
}

size_t cell_name_rank(struct slice cell, enum column_role role) {
    const char *const *names =
        (const char *const *[ROLE_COUNT]){key_names, text_names, normalised_names, phone_names}[role];
    for (size_t i = 0; cell.size <= MAX_LABEL_SIZE && names[i]; i++)
        if (cell_same_name(cell, slice_of_text(names[i])))
            return SIZE_MAX - i;
    return 0;
}
