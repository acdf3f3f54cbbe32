#include "voice.h"

#include <espeak-ng/espeak_ng.h>
#include <unistd.h>

#include "files.h"
#include "text.h"

/* A letter and a number are read in every language, and differently in each. */
#define CANARY "w 7"

static const char *voice_name;
static struct buffer healthy_canary;
static bool saw_non_ascii;
static struct path usual_data;

static status_t select_voice(void) {
    espeak_VOICE language = {.languages = voice_name};
    if (espeak_ng_SetVoiceByName(voice_name) == ENS_OK || espeak_ng_SetVoiceByProperties(&language) == ENS_OK)
        return ST_OK;
    return fail(ST_BAD_ARGUMENT, "espeak-ng has no voice %s; `espeak-ng --voices` lists them",
                QUOTE_TEXT(voice_name));
}

const char *voice_data(void) {
    const char *path = NULL;
    espeak_Info(&path);
    return path ? path : "";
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
    voice_phonemize(&healthy_canary, CANARY);
    return buffer_status(&healthy_canary);
}

const char *voice_engine_version(void) {
    return espeak_Info(NULL);
}

void voice_phonemize(struct buffer *ipa, const char *words) {
    for (const char *at = words; *at; at++)
        saw_non_ascii |= (*at & 0x80) != 0;
    size_t start = ipa->size;
    for (const void *rest = words; rest;) {
        const char *clause = espeak_TextToPhonemes(&rest, espeakCHARS_UTF8, espeakPHONEMES_IPA);
        bool gap = true;
        for (const char *at = clause; at && *at; at++) {
            if (*at == '(' && strchr(at, ')')) {
                at = strchr(at, ')');
            } else if (*at == ' ') {
                gap = true;
            } else {
                buffer_append(ipa, " ", gap && ipa->size > start);
                buffer_append(ipa, at, 1);
                gap = false;
            }
        }
    }
}

status_t voice_recover(void) {
    if (!saw_non_ascii)
        return ST_OK;
    saw_non_ascii = false;
    struct buffer canary = {0};
    voice_phonemize(&canary, CANARY);
    bool healthy = slice_equal(buffer_slice(&canary), buffer_slice(&healthy_canary));
    buffer_fini(&canary);
    return healthy ? ST_OK : select_voice();
}
