#include "scripts.h"

#include "unicode.h"
#include "voice.h"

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

const struct script *const script_latin = &scripts[0], *const script_greek = &scripts[1],
                           *const script_cyrillic = &scripts[2], *const script_han = &scripts[3];

const struct script *script_of(uint32_t c) {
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
    struct buffer ipa = {0};
    bool switches = voice_speaks(" cmn yue ") && voice_phonemize(&ipa, slice_of_text("ming4"));
    buffer_fini(&ipa);
    return switches;
}

bool script_is_own(const struct script *script) {
    if (script == script_latin && switches_at_romanisation())
        return false;
    if (voice_speaks(script->languages))
        return true;
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        if (voice_speaks(scripts[i].languages))
            return false;
    return true;
}
