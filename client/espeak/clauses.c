#include "clauses.h"

#include <stdlib.h>

#include "unicode.h"
#include "voice.h"

/* In bytes. Nothing shorter comes near a limit, even where espeak-ng takes Hangul apart or spells numbers. */
enum { SAFE_TEXT = 250, SAFE_IPA = 600, SAFE_WORD = 100, SAFE_NUMBER = 16 };

static void add(struct buffer *clauses, struct clause clause) {
    buffer_append(clauses, &clause, sizeof clause);
    if (clauses->failed)
        buffer_fini(&clause.ipa);
    clauses->failed |= clause.ipa.failed;
}

static void split(struct buffer *clauses, struct slice text) {
    char *copy = slice_duplicate(text);
    clauses->failed |= !copy;
    size_t start = 0;
    for (const char *rest = copy; rest;) {
        struct clause clause = {0};
        voice_take_clause(&clause.ipa, &rest);
        struct slice taken = text;
        if (rest) {
            taken.size = smaller((size_t)(rest - copy), text.size);
            unicode_take_last(&taken);
        }
        clause.text = slice_of(text.data + start, larger(taken.size, start) - start);
        start += clause.text.size;
        add(clauses, clause);
    }
    free(copy);
}

/* Whether further words would add nothing to it. */
static bool is_full(const struct clause *clause) {
    if (clause->text.size <= SAFE_TEXT && clause->ipa.size <= SAFE_IPA)
        return false;
    struct slice words = clause->text;
    for (struct slice less = words; less.size; words = less) {
        uint32_t c = unicode_take_last(&less);
        if (c != ' ' && !unicode_is_punctuation(c))
            break;
    }
    struct buffer longer = {0};
    struct buffer parts = {0};
    buffer_append(&longer, words.data, words.size);
    buffer_append_text(&longer, " w w");
    split(&parts, buffer_slice(&longer));
    bool full = !clauses_count(&parts) || voice_tally(buffer_slice(&clauses_at(&parts, 0)->ipa)).sounds <=
                                              voice_tally(buffer_slice(&clause->ipa)).sounds;
    clauses_fini(&parts);
    buffer_fini(&longer);
    return full;
}

/* The first run without a space that may be too long, or NO_SLICE. */
static struct slice find_long_word(struct slice text) {
    for (size_t start = 0, end = 0, digits = 0; end <= text.size; end++) {
        if (end < text.size && text.data[end] != ' ') {
            digits += text.data[end] >= '0' && text.data[end] <= '9';
        } else if (end - start > SAFE_WORD || digits > SAFE_NUMBER) {
            return slice_of(text.data + start, end - start);
        } else {
            start = end + 1;
            digits = 0;
        }
    }
    return NO_SLICE;
}

/* Near the middle of `part`: at a space, else after a dash, else between syllables. 0 if there is no place.
 */
static size_t find_cut(struct slice text, struct slice part) {
    size_t middle = (size_t)(part.data - text.data) + part.size / 2;
    for (size_t reach = 0; reach < part.size / 4; reach++) {
        if (text.data[middle + reach] == ' ')
            return middle + reach;
        if (text.data[middle - reach] == ' ')
            return middle - reach;
    }
    for (struct slice rest = slice_after(text, middle); text.size - rest.size < middle + part.size / 4;)
        if (unicode_is_among(unicode_take(&rest), U"-/—") && rest.size)
            return text.size - rest.size;
    struct slice before = slice_of(text.data, middle + 1);
    while (before.size) {
        unicode_take_last(&before);
        uint32_t c = unicode_first(slice_after(text, before.size));
        if (!unicode_is_combining(c) && !unicode_is_among(c, U"ぁぃぅぇぉゃゅょっんァィゥェォャュョッンー"))
            break;
    }
    return before.size;
}

static size_t count_sounds(const struct buffer *clauses) {
    size_t sounds = 0;
    for (size_t i = 0; i < clauses_count(clauses); i++)
        sounds += voice_tally(buffer_slice(&clauses_at(clauses, i)->ipa)).sounds;
    return sounds;
}

/* True if its parts were added in its place. */
static bool speak_in_parts(struct buffer *clauses, const struct clause *clause) {
    bool full = is_full(clause);
    struct slice part = full ? clause->text : find_long_word(clause->text);
    size_t cut = part.size ? find_cut(clause->text, part) : 0;
    if (cut == 0)
        return false;
    struct buffer parts = {0};
    clauses_speak(&parts, slice_of(clause->text.data, cut));
    clauses_speak(&parts, slice_after(clause->text, cut));
    bool is_better = full || count_sounds(&parts) > voice_tally(buffer_slice(&clause->ipa)).sounds;
    for (size_t i = 0; is_better && i < clauses_count(&parts); i++) {
        add(clauses, *clauses_at(&parts, i));
        clauses_at(&parts, i)->ipa = (struct buffer){0};
    }
    clauses->failed |= parts.failed;
    clauses_fini(&parts);
    return is_better;
}

/* Speaking costs more than looking the words up, and changes only tones, and a clause without a main stress.
 */
static void intone(struct clause *clause) {
    if (!clause->ipa.size ||
        (strstr(buffer_text(&clause->ipa), "ˈ") && !voice_speaks(" cmn hak shn vi yue zh ")))
        return;
    struct buffer spoken = {0};
    voice_intone(&spoken, clause->text);
    if (voice_tally(buffer_slice(&spoken)).words < voice_tally(buffer_slice(&clause->ipa)).words) {
        buffer_fini(&spoken);
        return;
    }
    buffer_fini(&clause->ipa);
    clause->ipa = spoken;
}

void clauses_speak(struct buffer *clauses, struct slice text) {
    struct buffer whole = {0};
    split(&whole, text);
    for (size_t i = 0; i < clauses_count(&whole); i++) {
        struct clause *clause = clauses_at(&whole, i);
        if (speak_in_parts(clauses, clause))
            continue;
        intone(clause);
        add(clauses, *clause);
        clause->ipa = (struct buffer){0};
    }
    clauses->failed |= whole.failed;
    clauses_fini(&whole);
}

void clauses_fini(struct buffer *clauses) {
    for (size_t i = 0; i < clauses_count(clauses); i++)
        buffer_fini(&clauses_at(clauses, i)->ipa);
    buffer_fini(clauses);
}
