#include "transcribe.h"

#include <ctype.h>
#include <uchar.h>

#include "text.h"
#include "voice.h"

/* The mark that stands for a character in the result, or 0 if it is no punctuation. */
static uint32_t mark_of(uint32_t c) {
    static const char32_t typed[] = U"!\"(),.:;?¡¿«»—…“”[]{}„–。，、！？：；（）「」،؛؟।";
    static const char32_t marks[] = U"!\"(),.:;?¡¿«»—…“”()()“—.,,!?:;()“”,;?.";
    _Static_assert(sizeof typed == sizeof marks, "one mark for each character");
    for (size_t i = 0; typed[i]; i++)
        if (typed[i] == c)
            return marks[i];
    return 0;
}

bool transcribe_is_punctuation(uint32_t code_point) {
    return mark_of(code_point) != 0;
}

/* As in 3.14, 1,000, 10:30 and U.S.A, which espeak-ng has to see whole. */
static bool is_inside_word(uint32_t before, uint32_t c, struct slice after) {
    if (before >= 0x80 || after.size == 0)
        return false;
    if (c == ',' || c == ':')
        return isdigit((int)before) && isdigit(after.data[0]);
    return c == '.' &&
           (isalnum((int)before) ? isalnum(after.data[0]) : before == ' ' && isdigit(after.data[0]));
}

struct transcript {
    struct buffer *ipa;
    struct buffer words; /* since the last mark */
    bool gap;            /* a space is due before whatever comes next */
    bool has_phonemes;
};

static void close_gap(struct transcript *transcript) {
    buffer_append(transcript->ipa, " ", transcript->gap && transcript->ipa->size);
    transcript->gap = false;
}

static void speak_words(struct transcript *transcript) {
    struct buffer *words = &transcript->words;
    if (words->size == 0)
        return;
    transcript->gap |= words->data[0] == ' ';
    struct buffer spoken = {0};
    if (strspn(buffer_text(words), " ") < words->size)
        voice_phonemize(&spoken, buffer_text(words));
    if (spoken.size) {
        close_gap(transcript);
        buffer_append(transcript->ipa, spoken.data, spoken.size);
        transcript->has_phonemes = true;
    }
    transcript->gap |= words->data[words->size - 1] == ' ';
    transcript->ipa->failed |= spoken.failed || words->failed;
    words->size = 0;
    buffer_fini(&spoken);
}

status_t transcribe(struct slice text, struct buffer *ipa) {
    struct transcript transcript = {.ipa = ipa};
    uint32_t before = ' ';
    for (struct slice rest = text; rest.size;) {
        uint32_t c = ' ';
        rest = slice_after(rest, larger(utf8_decode(rest, &c), 1));
        /* espeak-ng takes some control characters for commands. */
        if (c < ' ' || c == 0x7f || c == 0xa0)
            c = ' ';
        if (mark_of(c) && !is_inside_word(before, c, rest)) {
            speak_words(&transcript);
            close_gap(&transcript);
            utf8_append(ipa, mark_of(c));
        } else {
            utf8_append(&transcript.words, c);
        }
        before = c;
    }
    speak_words(&transcript);
    buffer_fini(&transcript.words);
    TRY(voice_recover());
    TRY(buffer_status(ipa));
    return transcript.has_phonemes ? ST_OK : fail(ST_BAD_VALUE, "%s gives no phonemes", QUOTE(text));
}
