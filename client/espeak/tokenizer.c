#include "tokenizer.h"

#include <uchar.h>

#include "text.h"
#include "transcribe.h"

status_t tokenizer_init(struct tokenizer *tokenizer, const char *symbols_path) {
    TRY(symbols_init(&tokenizer->symbols, symbols_path));
    const struct {
        const char **symbol;
        const char *option, *in_piper;
    } marks[] = {{&tokenizer->blank, "--blank", "_"},
                 {&tokenizer->bos, "--bos", "^"},
                 {&tokenizer->eos, "--eos", "$"}};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        const char **symbol = marks[i].symbol;
        if (!*symbol && tokenizer->symbols.is_piper)
            *symbol = marks[i].in_piper;
        if (*symbol && !json_object_get(tokenizer->symbols.ids, *symbol))
            return fail(ST_BAD_ARGUMENT, "%s: the symbol table has no %s", marks[i].option,
                        QUOTE_TEXT(*symbol));
    }
    return ST_OK;
}

/* Piper's tables are in NFD. These are the composed letters in espeak-ng's phonemes. */
static void decompose(struct slice ipa, struct buffer *out) {
    static const char32_t composed[] = U"çäãẽĩõũ";
    static const char *const parts[] = {"c\u0327", "a\u0308", "a\u0303", "e\u0303",
                                        "i\u0303", "o\u0303", "u\u0303"};
    while (ipa.size) {
        uint32_t c = 0;
        size_t size = larger(utf8_decode(ipa, &c), 1);
        size_t i = 0;
        while (composed[i] && composed[i] != c)
            i++;
        if (composed[i])
            buffer_append_text(out, parts[i]);
        else
            buffer_append(out, ipa.data, size);
        ipa = slice_after(ipa, size);
    }
}

static void add_mark(const struct tokenizer *tokenizer, const char *symbol, json_t *ids) {
    if (symbol)
        json_array_extend(ids, json_object_get(tokenizer->symbols.ids, symbol));
}

/* True if any phoneme got an ID. */
static bool encode_sentence(const struct tokenizer *tokenizer, struct slice ipa, json_t *ids,
                            json_t *unknown) {
    bool has_phonemes = false;
    add_mark(tokenizer, tokenizer->bos, ids);
    add_mark(tokenizer, tokenizer->blank, ids);
    for (size_t size; ipa.size; ipa = slice_after(ipa, size)) {
        uint32_t c = 0xfffd;
        size_t first_size = larger(utf8_decode(ipa, &c), 1);
        json_t *found = symbols_match(&tokenizer->symbols, ipa, &size);
        if (found) {
            json_array_extend(ids, found);
            add_mark(tokenizer, tokenizer->blank, ids);
            has_phonemes |= c != ' ' && !transcribe_is_punctuation(c);
        } else {
            json_array_append_new(unknown, json_integer(c));
            size = first_size;
        }
    }
    add_mark(tokenizer, tokenizer->eos, ids);
    return has_phonemes;
}

static size_t sentence_size(struct slice ipa) {
    for (size_t i = 1; i < ipa.size; i++)
        if (ipa.data[i] == ' ' && strchr(".?!", ipa.data[i - 1]))
            return i;
    return ipa.size;
}

status_t tokenizer_encode(const struct tokenizer *tokenizer, struct slice ipa, json_t *ids, json_t *unknown) {
    bool is_piper = tokenizer->symbols.is_piper;
    struct buffer decomposed = {0};
    if (is_piper)
        decompose(ipa, &decomposed);
    bool has_phonemes = false;
    /* Piper marks each sentence by itself. */
    for (struct slice rest = is_piper ? buffer_slice(&decomposed) : ipa; rest.size;) {
        size_t size = is_piper ? sentence_size(rest) : rest.size;
        has_phonemes |= encode_sentence(tokenizer, slice_of(rest.data, size), ids, unknown);
        rest = slice_after(rest, smaller(size + 1, rest.size));
    }
    status_t status = buffer_status(&decomposed);
    buffer_fini(&decomposed);
    TRY(status);
    return has_phonemes ? ST_OK
                        : fail(ST_BAD_VALUE, "the symbol table has none of the phonemes %s", QUOTE(ipa));
}
