#include "ipa_worker.h"

#include "phonemizer.h"
#include "phones.h"
#include "text.h"
#include "unicode.h"

/* Every letter of ASCII is a sign of the IPA too, so nothing else would show this mistake. */
static bool is_prose(const struct tokenizer *tokenizer, struct slice text) {
    size_t spaces = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] >= 0x80)
            return false;
        spaces += text.data[i] == ' ';
    }
    return spaces >= 2 && json_object_get(tokenizer->symbols.ids, "ə") && !phones_is_likely(text);
}

static status_t tidy(const struct phonemizer *phonemizer, struct slice text, struct buffer *ipa,
                     json_t *warnings) {
    SCOPED_BUFFER normal = {0};
    unicode_append_nfc(&normal, text);
    bool gap = false;
    for (struct slice rest = buffer_slice(&normal); rest.size;) {
        uint32_t c = unicode_take(&rest);
        if (!unicode_is_blank(c)) {
            buffer_append(ipa, " ", gap && ipa->size);
            utf8_append(ipa, c);
        }
        gap = unicode_is_blank(c);
    }
    ipa->failed |= normal.failed;
    if (is_prose(&phonemizer->tokenizer, buffer_slice(ipa)))
        json_array_append_new(warnings,
                              json_string("the text looks like words, not phonemes; use --espeak, or "
                                          "name the column of phonemes with --columns"));
    return buffer_status(ipa);
}

int ipa_worker_main(char *const *words) {
    struct phonemizer phonemizer = {.to_ipa = tidy};
    struct tokenizer *tokenizer = &phonemizer.tokenizer;
    const char *symbols_path = NULL;
    const struct {
        const char *flag, **value;
    } options[] = {{"--symbols", &symbols_path},
                   {"--blank", &tokenizer->blank},
                   {"--bos", &tokenizer->bos},
                   {"--eos", &tokenizer->eos}};
    while (*words) {
        const char *word = *words++;
        for (size_t i = 0; i < COUNT_OF(options); i++)
            if (strcmp(word, options[i].flag) == 0 && *words)
                *options[i].value = *words++;
    }
    json_t *hello =
        tokenizer_init(tokenizer, symbols_path) == ST_OK
            ? phonemizer_hello(&phonemizer, json_pack("{s:s, s:i}", "producer", "ipa", "rules", 1))
            : NULL;
    int exit_status = phonemizer_serve(&phonemizer, hello);
    symbols_fini(&tokenizer->symbols);
    return exit_status;
}
