#include "voice.h"

#include <dlfcn.h>
#include <espeak-ng/espeak_ng.h>
#include <stdlib.h>
#include <unistd.h>

#include "files.h"
#include "text.h"
#include "unicode.h"

/* A letter and a number are read in every language, and differently in each. */
#define CANARY "w 7"

static const char *voice_name;
static struct buffer healthy_canary;
static bool saw_non_ascii;
static struct path usual_data;
static struct short_text language; /* between spaces */
static bool reads_ordinals;
static struct buffer *intoned; /* where the next spoken clause goes */

/* Where a phoneme has no IPA, espeak-ng gives "?". It has since named the German one, in "Burg", like this.
 */
#define GERMAN_UR "ʊɐ"

static bool append_clause(struct buffer *ipa, const char *clause) {
    bool gap = true;
    bool has_switched = false;
    for (const char *at = clause; at && *at; at++) {
        if (*at == '(' && strchr(at, ')')) {
            at = strchr(at, ')');
            has_switched = true;
        } else if (*at == ' ') {
            gap = true;
        } else {
            buffer_append(ipa, " ", gap && ipa->size);
            gap = false;
            bool is_ur = at[0] == '?' && at[1] == '?' && voice_speaks(" de ");
            buffer_append(ipa, is_ur ? GERMAN_UR : at, is_ur ? strlen(GERMAN_UR) : 1);
            at += is_ur;
        }
    }
    return has_switched;
}

static int take_intoned(const char *clause) {
    if (intoned)
        append_clause(intoned, clause);
    intoned = NULL;
    return 0;
}

/* The phonemes come before the first samples. */
static int stop_speaking(short *samples, int count, espeak_EVENT *events) { /* NOLINT: the library's type */
    (void)samples, (void)count, (void)events;
    return 1;
}

static status_t select_voice(void) {
    espeak_VOICE wanted = {.languages = voice_name};
    if (espeak_ng_SetVoiceByName(voice_name) == ENS_OK || espeak_ng_SetVoiceByProperties(&wanted) == ENS_OK)
        return ST_OK;
    return fail(ST_BAD_ARGUMENT, "espeak-ng has no voice %s; `espeak-ng --voices` lists them",
                QUOTE_TEXT(voice_name));
}

const char *voice_data(void) {
    const char *path = NULL;
    espeak_Info(&path);
    return path ? path : "";
}

const char *voice_library(void) {
    Dl_info found;
    return dladdr(espeak_Info(NULL), &found) && strchr(found.dli_fname, '/') ? found.dli_fname
                                                                             : "/proc/self/exe";
}

const char *voice_usual_data(void) {
    return usual_data.text;
}

/* The library tells its built-in folder only by choosing it. */
static void find_usual_data(void) {
    static char *nothing[] = {NULL};
    char **real = environ;
    environ = nothing;
    espeak_ng_InitializePath(NULL);
    environ = real;
    usual_data = path_format("%s", voice_data());
}

status_t voice_init(const char *name) {
    find_usual_data();
    espeak_ng_InitializePath(NULL);
    espeak_ng_ERROR_CONTEXT context = NULL;
    espeak_ng_STATUS result = espeak_ng_Initialize(&context);
    espeak_ng_ClearErrorContext(&context);
    if (result == ENS_OK)
        result = espeak_ng_InitializeOutput(ENOUTPUT_MODE_SYNCHRONOUS, 0, NULL);
    if (result != ENS_OK)
        return fail(ST_IO, "espeak-ng cannot load its data; install espeak-ng-data");
    if (name[0] == '\0')
        return fail(ST_BAD_ARGUMENT, "the voice cannot be empty");
    voice_name = name;
    TRY(select_voice());
    /* The list starts with a byte of priority. */
    const char *name_of_language = espeak_GetCurrentVoice()->languages + 1;
    snprintf(language.text, sizeof language.text, " %.*s ", (int)strcspn(name_of_language, "-"),
             name_of_language);
    static FILE *nowhere;
    if (!(nowhere = fopen("/dev/null", "we")))
        return fail_errno("cannot open /dev/null");
    espeak_SetPhonemeTrace(espeakPHONEMES_IPA, nowhere);
    espeak_SetPhonemeCallback(take_intoned);
    espeak_SetSynthCallback(stop_speaking);
    reads_ordinals = !voice_confuses("3. w", "3 w");
    voice_phonemize(&healthy_canary, slice_of_text(CANARY));
    return buffer_status(&healthy_canary);
}

const char *voice_engine_version(void) {
    return espeak_Info(NULL);
}

bool voice_speaks(const char *languages) {
    return strstr(languages, language.text) != NULL;
}

bool voice_reads_ordinals(void) {
    return reads_ordinals;
}

bool voice_take_clause(struct buffer *ipa, const char **text) {
    for (const char *at = *text; *at && !saw_non_ascii; at++)
        saw_non_ascii = (*at & 0x80) != 0;
    const char *clause = espeak_TextToPhonemes((const void **)text, espeakCHARS_UTF8, espeakPHONEMES_IPA);
    *text = clause ? *text : NULL;
    return append_clause(ipa, clause);
}

bool voice_phonemize(struct buffer *ipa, struct slice text) {
    char *copy = slice_duplicate(text);
    ipa->failed |= !copy;
    bool has_switched = false;
    for (const char *rest = copy; rest;)
        has_switched |= voice_take_clause(ipa, &rest);
    free(copy);
    return has_switched;
}

void voice_intone(struct buffer *ipa, struct slice text) {
    char *copy = slice_duplicate(text);
    ipa->failed |= !copy;
    intoned = ipa;
    if (copy)
        espeak_Synth(copy, text.size + 1, 0, POS_CHARACTER, 0, espeakCHARS_UTF8, NULL, NULL);
    intoned = NULL;
    free(copy);
    /* This clears the character that the library may have kept of a second clause. */
    for (const void *rest = ""; rest;)
        espeak_TextToPhonemes(&rest, espeakCHARS_UTF8, espeakPHONEMES_IPA);
}

struct tally voice_tally(struct slice ipa) {
    struct tally tally = {.words = ipa.size > 0};
    while (ipa.size) {
        uint32_t c = unicode_take(&ipa);
        ++*(c == ' ' ? &tally.words : unicode_is_among(c, U"ˈˌ") ? &tally.stresses : &tally.sounds);
    }
    return tally;
}

struct tally voice_try(struct slice text) {
    SCOPED_BUFFER ipa = {0};
    voice_phonemize(&ipa, text);
    return voice_tally(buffer_slice(&ipa));
}

bool voice_switches_at(const char *text) {
    SCOPED_BUFFER ipa = {0};
    return voice_phonemize(&ipa, slice_of_text(text));
}

bool voice_confuses(const char *first, const char *second) {
    struct buffer ipa[2] = {0};
    voice_phonemize(&ipa[0], slice_of_text(first));
    voice_phonemize(&ipa[1], slice_of_text(second));
    bool same = slice_equal(buffer_slice(&ipa[0]), buffer_slice(&ipa[1]));
    buffer_fini(&ipa[0]);
    buffer_fini(&ipa[1]);
    return same;
}

status_t voice_recover(void) {
    if (!saw_non_ascii)
        return ST_OK;
    saw_non_ascii = false;
    SCOPED_BUFFER canary = {0};
    voice_phonemize(&canary, slice_of_text(CANARY));
    bool healthy = slice_equal(buffer_slice(&canary), buffer_slice(&healthy_canary));
    return healthy ? ST_OK : select_voice();
}
