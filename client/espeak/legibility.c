#include "legibility.h"

#include <ctype.h>

#include "phones.h"
#include "text.h"
#include "unicode.h"
#include "voice.h"

/* ---- The world's scripts, and which of espeak-ng's languages read each ---- */

struct script {
    const char *name;
    const char32_t *ranges; /* the first and the last code point of each */
    const char *languages;  /* for voice_speaks() */
    const char *syllable;   /* a plain one, to try a letter in */
};

static const struct script scripts[] = {
    {"Latin", U"Az\u00aa\u02af\u1d00\u1dbf\u1e00\u1eff\u2c60\u2c7f\ua720\ua7ff\ufb00\ufb06\uff21\uff5a",
     " af an az bs ca chr cmn crh cs cy da de en eo es et eu fi fo fr ga gd gn hak haw hr ht hu ia id io is "
     "it jbo "
     "kaa kl ku la lb lfn lij lt ltg lv mi ms mt mto nb nci nl om pap piqd pl pt py qdb qu quc qya ro rup "
     "sjn sk sl "
     "smj sq sr sv sw tk tn tr ug uz vi xex yue ",
     "ba"},
    {"Greek", U"\u0370\u03ff\u1f00\u1fff", " el grc ", "τα"},
    {"Cyrillic", U"\u0400\u052f\ua640\ua69f", " ab ba be bg bs cv hr kaa kk ky mk mn nog ru sr tt uk uz ",
     "ба"},
    {"Chinese", U"\u3005\u3007\u3400\u9fff\uf900\ufaff\U00020000\U0003ffff", " cmn yue zh ", NULL},
    {"Armenian", U"\u0530\u058f", " hy hyw ", "բա"},
    {"Hebrew", U"\u0590\u05ff\ufb1d\ufb4f", " he ", "בל"},
    {"Arabic", U"\u0600\u06ff\u0750\u077f\u08a0\u08ff\ufb50\ufdff\ufe70\ufeff", " ar fa ps sd ug ur ", "با"},
    {"Devanagari", U"\u0900\u097f", " hi kok mr ne ", "कम"},
    {"Bengali", U"\u0980\u09ff", " as bn bpy ", "কম"},
    {"Gurmukhi", U"\u0a00\u0a7f", " pa ", "ਕਮ"},
    {"Gujarati", U"\u0a80\u0aff", " gu ", "કમ"},
    {"Odia", U"\u0b00\u0b7f", " or ", "କମ"},
    {"Tamil", U"\u0b80\u0bff", " ta ", "கம"},
    {"Telugu", U"\u0c00\u0c7f", " te ", "కమ"},
    {"Kannada", U"\u0c80\u0cff", " kn ", "ಕಮ"},
    {"Malayalam", U"\u0d00\u0d7f", " ml ", "കമ"},
    {"Sinhala", U"\u0d80\u0dff", " si ", "කම"},
    {"Thai", U"\u0e00\u0e7f", " th ", "กา"},
    {"Burmese", U"\u1000\u109f\ua9e0\ua9ff\uaa60\uaa7f", " my shn ", "ကာ"},
    {"Georgian", U"\u10a0\u10ff\u1c90\u1cbf", " ka ", "ბა"},
    {"Hangul", U"\u1100\u11ff\u3130\u318f\uac00\ud7af", " ko ", "가마"},
    {"Ethiopic", U"\u1200\u139f", " am ti ", "በለ"},
    {"Cherokee", U"\u13a0\u13ff\uab70\uabbf", " chr ", "ᎦᎹ"},
    {"kana", U"\u3040\u30ff\u31f0\u31ff\uff66\uff9f", " ja ", "かま"},
    {"Shavian", U"\U00010450\U0001047f", " en ", "𐑚𐑨"},
    {"foreign", U"\u0370\u1fff\u2c00\u2dff\u3100\ua6ff\ua800\ufdff\U00010000\U0001cfff\U0001e000\U0001efff",
     "", NULL},
};

static const struct script *const script_latin = &scripts[0], *const script_greek = &scripts[1],
                                  *const script_cyrillic = &scripts[2], *const script_han = &scripts[3];

/* NULL for what is no letter, and for the accents and modifiers that all scripts share. */
static const struct script *script_of(uint32_t c) {
    if (!unicode_is_letter(c))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        for (const char32_t *range = scripts[i].ranges; *range; range += 2)
            if (c >= range[0] && c <= range[1])
                return &scripts[i];
    return NULL;
}

/* Some Chinese voices read pinyin or Jyutping, and the others take it for English. */
static bool switches_at_romanisation(void) {
    return voice_speaks(" cmn yue ") && voice_switches_at("ming4");
}

/* Whether the voice reads it. A language that is not listed here is taken to read them all. */
static bool script_is_own(const struct script *script) {
    if (script == script_latin && switches_at_romanisation())
        return false;
    if (voice_speaks(script->languages))
        return true;
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        if (voice_speaks(scripts[i].languages))
            return false;
    return true;
}

/* ---- Words ---- */

/* A letter that has not even a name is read as "letter 1EC5", with a stress on each of those parts. */
enum { CODE_STRESSES = 3 };

/* Letters of one script, with their accents. */
struct word {
    struct slice text;
    const struct script *script;
    size_t letters;
    bool is_capitals;
    const struct script *before, *after; /* of the letters that touch it */
};

static bool take_word(struct slice *text, struct word *word) {
    const struct script *before = word->after ? word->script : NULL;
    while (text->size && !script_of(unicode_first(*text)))
        unicode_take(text);
    *word = (struct word){
        .text = *text, .script = script_of(unicode_first(*text)), .is_capitals = true, .before = before};
    for (uint32_t c; text->size && unicode_is_letter(c = unicode_first(*text)); unicode_take(text)) {
        if (script_of(c) && script_of(c) != word->script) {
            word->after = script_of(c);
            break;
        }
        word->letters += script_of(c) != NULL;
        word->is_capitals &= unicode_is_upper(c);
    }
    word->text.size -= text->size;
    return word->script != NULL;
}

/* Whether espeak-ng stumbles over the letter between two plain syllables. That is asked once for each. */
static bool is_suspect(const struct script *script, struct slice letter) {
    enum { UNTRIED, READ, SUSPECT };
    static uint8_t verdicts[0x40000];
    uint8_t *verdict = &verdicts[unicode_first(letter) % sizeof verdicts];
    if (*verdict == UNTRIED) {
        const char *syllable = script->syllable ? script->syllable : "";
        struct tally plain = voice_try(slice_of_text(FORMAT("%s%s", syllable, syllable)));
        struct tally tried = voice_try(slice_of_text(
            FORMAT("%s%.*s%s", syllable, (int)letter.size, (const char *)letter.data, syllable)));
        bool stumbles = !tried.sounds || tried.words >= plain.words + 2 ||
                        tried.stresses > plain.stresses + CODE_STRESSES;
        *verdict = stumbles ? SUSPECT : READ;
    }
    return *verdict == SUSPECT;
}

static struct slice find_suspect(const struct word *word) {
    for (struct slice rest = word->text, letter; (letter = rest).size;) {
        uint32_t c = unicode_take(&rest);
        letter.size -= rest.size;
        if (c >= 0x80 && is_suspect(word->script, letter))
            return letter;
    }
    return NO_SLICE;
}

static bool is_spelt_out(const struct word *word) {
    struct tally tally = voice_try(word->text);
    return !tally.sounds || tally.stresses >= word->letters + CODE_STRESSES ||
           (word->letters > 1 && !word->is_capitals && tally.words >= smaller(word->letters, 3));
}

static status_t check_letters(const struct word *word) {
    struct slice letter = find_suspect(word);
    if (!letter.size || (word->script != script_han && !is_spelt_out(word)))
        return ST_OK;
    return fail(ST_BAD_VALUE, "this voice cannot read U+%04X in %s; write the word without it",
                unicode_first(letter), QUOTE(word->text));
}

/* As "сat" with a Cyrillic "с". */
static bool has_lookalike(const struct word *word) {
    const struct script *other = word->script == script_latin      ? script_cyrillic
                                 : word->script == script_cyrillic ? script_latin
                                                                   : NULL;
    return other && word->letters <= 2 && (word->before == other || word->after == other) &&
           script_is_own(other);
}

static status_t check_foreign(const struct word *word) {
    if (has_lookalike(word))
        return fail(ST_BAD_VALUE, "the %s letters %s stand inside a word of another script; retype the word",
                    word->script->name, QUOTE(word->text));
    /* Every voice reads a Latin word, if only as English, and the names of a few letters, as in "μm". */
    if (word->script == script_latin)
        return check_letters(word);
    size_t named = word->script == script_greek ? 2 : word->script == script_cyrillic;
    if (word->letters <= named && voice_try(word->text).stresses < word->letters + CODE_STRESSES)
        return ST_OK;
    if (word->script == script_han && voice_speaks(" ja "))
        return fail(ST_BAD_VALUE,
                    "this voice cannot read kanji, as in %s; write the text in kana, or make its "
                    "phonemes with another tool and use --ipa",
                    QUOTE(word->text));
    return fail(ST_BAD_VALUE,
                "this voice cannot read the %s letters in %s; choose that language's voice, or "
                "write them as they are spoken",
                word->script->name, QUOTE(word->text));
}

/* One of those letters may be a quoted one, or belong to the language, as "ɛ" and "ŋ" do in Africa. */
static bool is_ipa(struct slice text) {
    size_t signs = 0;
    size_t rare = 0;
    size_t letters = 0;
    for (struct slice rest = text, letter; (letter = rest).size;) {
        uint32_t c = unicode_take(&rest);
        letter.size -= rest.size;
        letters += unicode_is_letter(c);
        signs += letter.size > 1 && phones_has_ipa(letter);
        rare += c >= 0x250 && c <= 0x2af && !(c == U'ə' && voice_speaks(" az "));
    }
    return signs > 1 || rare > 2 || (signs && letters < 12);
}

/* "OH B" may be words in capitals, but not with digits of stress, in braces, or at this length. */
static bool is_arpabet(struct slice text) {
    bool is_marked = text.size && (memchr(text.data, '1', text.size) || memchr(text.data, '{', text.size));
    struct formatted capitals = {""};
    for (size_t i = 0; is_marked && i < smaller(text.size, sizeof capitals.text - 1); i++)
        capitals.text[i] = (char)toupper(text.data[i]);
    return (phones_is_arpabet(text) && (text.size > 16 || is_marked)) ||
           (!voice_speaks(" cmn hak yue ") && phones_is_arpabet(slice_of_text(capitals.text)));
}

/* U+FFFD, or UTF-8 that was once read as cp1252, as in "cafÃ©" and "donâ€™t". */
static bool is_garbled(uint32_t c, uint32_t next) {
    return c == 0xfffd || (c == U'â' && next == U'€') ||
           (unicode_is_among(c, U"ÂÃ") && next > 0xa0 && next < 0xc0 && !unicode_is_among(next, U"«»"));
}

/* Digits and letters that belong to no script, such as "Ⅷ" and "𝐇". */
static status_t check_characters(struct slice text) {
    for (struct slice rest = text, character; (character = rest).size;) {
        uint32_t c = unicode_take(&rest);
        character.size -= rest.size;
        if (is_garbled(c, unicode_first(rest)))
            return fail(ST_BAD_VALUE, "%s was damaged by a wrong encoding; save it again from its original",
                        QUOTE(text));
        bool is_odd_letter = c >= 0x2100 && unicode_is_letter(c) && !unicode_is_combining(c) && !script_of(c);
        if (c < 0x80 || !(is_odd_letter || unicode_is_number(c)))
            continue;
        struct tally tally = voice_try(character);
        if (!tally.sounds || tally.stresses > CODE_STRESSES)
            return fail(ST_BAD_VALUE,
                        "this voice cannot read U+%04X, %s; write it in plain letters or digits", c,
                        QUOTE(character));
    }
    return ST_OK;
}

status_t legibility_check(struct slice text) {
    if (is_ipa(text) || is_arpabet(text))
        return fail(ST_BAD_VALUE,
                    "%s is phonemes already, whose names would be spoken; use --ipa in place of --espeak",
                    QUOTE(text));
    TRY(check_characters(text));
    size_t own_words = 0;
    size_t other_words = 0;
    struct word word = {0};
    for (struct slice rest = text; take_word(&rest, &word);) {
        bool is_own = script_is_own(word.script);
        TRY(is_own ? check_letters(&word) : check_foreign(&word));
        own_words += is_own;
        other_words += !is_own;
    }
    if (own_words || other_words < 2)
        return ST_OK;
    return fail(ST_BAD_VALUE, "%s has no word in this voice's script; choose the voice of its language",
                QUOTE(text));
}
