#include "defects.h"

#include <ctype.h>

#include "text.h"
#include "unicode.h"
#include "voice.h"

#define OTHER_TOOL "make the phonemes with a tool for this language, and use --ipa or --python"

/* ---- Of voices. Where a release of espeak-ng may have mended one, it is tried. ---- */

static bool counts_tones_in_english(void) {
    return voice_speaks(" cmn ") && voice_switches_at("妈");
}

static bool merges_tones(void) {
    return voice_speaks(" cmn ") && !counts_tones_in_english() && voice_confuses("妈", "骂");
}

static bool lacks_word_breaks(void) {
    return voice_speaks(" th my ");
}

static bool is_hebrew(void) {
    return voice_speaks(" he ");
}

static bool is_arabic(void) {
    return voice_speaks(" ar ");
}

static bool skips_numbers(void) {
    return voice_try(slice_of_text("7")).sounds == 0;
}

/* English marks its ordinals with letters, so a dot there ends the sentence. */
static bool may_write_ordinals(void) {
    return voice_reads_ordinals() || voice_speaks(" bs cs et eu fi fo hr is pl sk sl sr tr ");
}

static bool splits_thousands(void) {
    return voice_try(slice_of_text("12 000")).sounds > voice_try(slice_of_text("12000")).sounds;
}

/* ---- Of texts ---- */

static bool has_digit(struct slice text) {
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] >= '0' && text.data[i] <= '9')
            return true;
    return false;
}

/* A text with its vowels has a mark on most letters. */
static bool lacks_arabic_vowels(struct slice text) {
    size_t letters = 0;
    size_t marks = 0;
    while (text.size) {
        uint32_t c = unicode_take(&text);
        letters += c >= 0x621 && c <= 0x64a;
        marks += c >= 0x64b && c <= 0x652;
    }
    return marks * 3 < letters;
}

/* As in "am 3. Oktober". A year before a capital ends its sentence. */
static bool has_unread_ordinal(struct slice text) {
    for (size_t digits = 0; text.size;) {
        uint32_t c = unicode_take(&text);
        struct slice after = text;
        uint32_t next = c == '.' && unicode_first(text) == ' ' ? ' ' : 0;
        while (next == ' ' || unicode_is_among(next, U"\"„“«»"))
            next = unicode_take(&after);
        if (c == '.' && digits &&
            (unicode_is_lower(next) ? !voice_reads_ordinals() : unicode_is_upper(next) && digits <= 3))
            return true;
        digits = c >= '0' && c <= '9' ? digits + 1 : 0;
    }
    return false;
}

static size_t count_digits(struct slice text, size_t at) {
    size_t count = 0;
    while (at + count < text.size && isdigit(text.data[at + count]))
        count++;
    return count;
}

/* As in "10 000". English groups with commas, so there "12 500" may well be two numbers. */
static bool has_spaced_thousands(struct slice text) {
    for (size_t at = 0, digits; at < text.size; at += digits + 1) {
        digits = count_digits(text, at);
        size_t next = at + digits + 1;
        if (digits && digits <= 3 && count_digits(text, next) == 3 && text.data[next - 1] == ' ' &&
            (text.data[next] == '0' || !voice_speaks(" en ")))
            return true;
    }
    return false;
}

/* Only where small letters would give other sounds, as for "IT" and "US". */
static bool is_shouted(struct slice text) {
    SCOPED_BUFFER small = {0};
    size_t capitals = 0;
    struct slice rest = text;
    for (uint32_t c; rest.size && !unicode_is_lower(c = unicode_first(rest)); unicode_take(&rest)) {
        capitals += unicode_is_upper(c);
        utf8_append(&small, unicode_to_lower(c));
    }
    return !rest.size && capitals > 5 && memchr(text.data, ' ', text.size) &&
           voice_try(text).sounds > voice_try(buffer_slice(&small)).sounds;
}

/* A tag such as "<unk>" or "[EN]", a Russian stress as in "з+амок", or pinyin after each character. */
static bool has_markup(struct slice text) {
    while (text.size) {
        uint32_t c = unicode_take(&text);
        size_t start = c >= 0x3400 && c <= 0x9fff && unicode_first(text) == ' ';
        size_t end = start;
        while (end < text.size && (c == '[' ? isupper(text.data[end]) : isalpha(text.data[end])))
            end++;
        uint32_t next = unicode_first(slice_after(text, end));
        if (end > start + 1 && (start ? next >= '1' && next <= '5' && voice_speaks(" cmn ")
                                      : (c == '<' && next == '>') || (c == '[' && next == ']')))
            return true;
        if (c == '+' && unicode_is_among(unicode_to_lower(unicode_first(text)), U"аеёиоуыэюяії"))
            return true;
    }
    return false;
}

static const struct defect {
    /* Either is NULL if the defect touches all. */
    bool (*of_voice)(void);
    bool (*of_text)(struct slice text);
    const char *warning;
} defects[] = {
    {counts_tones_in_english, NULL,
     "this voice speaks Mandarin as English, with numerals for the tones; use --espeak cmn-latn-pinyin, or "
     "better, " OTHER_TOOL},
    {merges_tones, NULL, "espeak-ng gives Mandarin's tones 1 and 4 the same symbol; " OTHER_TOOL},
    {lacks_word_breaks, NULL,
     "espeak-ng reads this language letter by letter, with wrong vowels and tones; " OTHER_TOOL},
    {is_hebrew, NULL, "espeak-ng leaves out most vowels of Hebrew; " OTHER_TOOL},
    {is_arabic, lacks_arabic_vowels,
     "espeak-ng has to guess or leave out the vowels of Arabic that has no vowel marks; add them with a "
     "diacritizer"},
    {skips_numbers, has_digit, "this voice leaves out digits; write the numbers as words"},
    {may_write_ordinals, has_unread_ordinal,
     "a number before a dot is read as in counting, not as an ordinal; if it is one, write it as a word"},
    {splits_thousands, has_spaced_thousands, "this voice reads \"10 000\" as two numbers; remove the space"},
    {NULL, has_markup,
     "the text has a tag, a + for stress or a syllable's pinyin, which is read aloud; remove that markup"},
};

void defects_find(struct slice text, struct slice spoken, bool has_gap, json_t *warnings) {
    static bool is_tried;
    static bool applies[COUNT_OF(defects)];
    for (size_t i = 0; i < COUNT_OF(defects); i++) {
        applies[i] = is_tried ? applies[i] : !defects[i].of_voice || defects[i].of_voice();
        if (applies[i] && (!defects[i].of_text || defects[i].of_text(text)))
            json_array_append_new(warnings, json_string(defects[i].warning));
    }
    is_tried = true;
    if (is_shouted(spoken))
        json_array_append_new(warnings, json_string("the text is all in capitals, so some of its words are "
                                                    "spelt letter by letter; put it in lower case"));
    if (has_gap)
        json_array_append_new(warnings,
                              json_string("espeak-ng has no IPA for one of the sounds, and gives \"?\" "
                                          "for it; try a newer espeak-ng, or " OTHER_TOOL));
}
