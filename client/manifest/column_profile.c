#include "column_profile.h"

#include "cells.h"
#include "phones.h"
#include "splitter.h"
#include "unicode.h"

/* From which a weak sign counts. */
enum { FEWEST_ROWS = 3 };

/* Chinese or Japanese, which with a digit in it would pass for an identifier. */
static bool is_unspaced_prose(struct slice cell) {
    size_t wide = 0;
    for (size_t i = 0; i < cell.size; i++)
        wide += cell.data[i] >= 0xe0;
    return wide >= 4 && !cell_has_any(cell, " /_");
}

static bool is_data(struct slice word) {
    return cell_is_path(word) || (cell_is_number(word) && cell_has_any(word, "."));
}

/* How many words come before the text, if some of its first three is a path or a number with a point. */
static size_t words_of_data(struct slice cell) {
    size_t count = 0;
    for (size_t number = 1; cell.size && number <= (count ? count + 1 : 3); number++) {
        struct slice word = cell_first_word(cell);
        count = is_data(word) ? number : count;
        cell = cell_trim(slice_after(cell, word.size));
    }
    return count;
}

static bool is_name(struct slice label) {
    while ((label = cell_trim_start(slice_after(label, cell_first_word(label).size))).size)
        if (!unicode_is_upper(unicode_first(label)) && !unicode_is_number(unicode_first(label)))
            return false;
    return true;
}

void column_profile_add(struct column_profile *column, struct slice cell, struct slice previous) {
    if (!cell.size)
        return;
    bool is_label = cell_is_label(cell) && !is_unspaced_prose(cell);
    uint32_t hash = 0;
    for (size_t i = 0; i < cell.size; i++)
        hash = (hash * 131 + cell.data[i]) % (SEEN_BITS - 1);
    column->counts[FILLED]++;
    column->counts[NUMBER] += cell_is_number(cell);
    column->counts[PATH] += cell_is_audio_path(cell);
    column->counts[IDENTIFIER] += cell_is_identifier(cell) && !is_unspaced_prose(cell);
    column->counts[LABEL] += is_label;
    column->counts[NAME] += cell_is_label(cell) && is_name(cell);
    column->counts[ONE_WORD] += !cell_has_any(cell, " ");
    column->counts[REPEATED] += (column->seen[hash / 8] >> (hash % 8)) & 1;
    column->counts[LIKE_PREVIOUS] += cells_are_alike(previous, cell);
    column->counts[DIGITS] += cell_has_any(cell, "0123456789");
    column->counts[NUMBER_LIST] += cell_is_number_list(cell);
    column->counts[ANY_PATH] += cell_is_path(cell);
    column->counts[PHONES] += phones_is_likely(cell);
    column->counts[ARPABET] += phones_is_arpabet(cell);
    column->counts[IPA] += phones_has_ipa(cell);
    struct slice word = cell_first_word(cell);
    column->counts[LED_BY_COLON] += word.size > 1 && cell_has_any(slice_of(word.data, word.size - 1), ":");
    if (word.size < cell.size) {
        size_t words = words_of_data(cell);
        column->counts[LED_BY_DATA] += words > 0;
        if (words && (!column->data_words || words < column->data_words))
            column->data_words = words;
        /* As in "mira It rained". */
        bool comes_before_capital = unicode_is_lower(unicode_first(word)) &&
                                    unicode_is_upper(unicode_first(cell_trim(slice_after(cell, word.size))));
        column->counts[LED_BY_IDENTIFIER] += cell_is_identifier(word) || comes_before_capital;
    }
    column->bytes += cell.size;
    column->counts[HASH] += cell.data[0] == '#';
    column->seen[hash / 8] |= (uint8_t)(1U << (hash % 8));
}

struct text_doubt column_profile_doubt(const struct column_profile *text, char separator, bool wants_phones) {
    size_t cells = text->counts[FILLED];
    /* A row or two of short words, such as "he gave it to us", look like phones by chance. */
    bool has_phones =
        mostly(text, PHONES) && (cells >= FEWEST_ROWS || mostly(text, IPA) || mostly(text, ARPABET));
    if (mostly(text, ANY_PATH))
        return (struct text_doubt){"seems to have paths where the texts should be", ANY_PATH};
    if (mostly(text, NUMBER_LIST))
        return (struct text_doubt){"seems to have numbers where the texts should be", NUMBER_LIST};
    if (has_phones && !wants_phones)
        return (struct text_doubt){"seems to have phones where the texts should be",
                                   mostly(text, IPA) ? IPA : PHONES};
    if (!has_phones && mostly(text, NAME) && mostly(text, REPEATED))
        return (struct text_doubt){"repeats a few words, which could be speakers' names or what is spoken",
                                   NAME};
    if (separator == SEPARATOR_SPACE && cells >= FEWEST_ROWS && text->counts[LED_BY_IDENTIFIER] == cells)
        return (struct text_doubt){"seems to have another column as its first word", LED_BY_IDENTIFIER};
    if (separator == SEPARATOR_NONE && mostly(text, LED_BY_COLON))
        return (struct text_doubt){"seems to have another column and a colon before its texts", LED_BY_COLON};
    return (struct text_doubt){0};
}
