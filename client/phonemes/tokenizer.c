#include "tokenizer.h"

#include "text.h"
#include "unicode.h"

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

static void add_mark(const struct tokenizer *tokenizer, const char *symbol, json_t *ids) {
    if (symbol)
        json_array_extend(ids, json_object_get(tokenizer->symbols.ids, symbol));
}

/* A letter that the table lacks may be there in parts, as "ã" is in one that has "a" and the tilde. */
static void respell(const struct symbols *symbols, struct slice ipa, struct buffer *out) {
    if (symbols->is_piper) {
        unicode_append_nfd(out, ipa);
        return;
    }
    for (size_t size; ipa.size; ipa = slice_after(ipa, size)) {
        if (symbols_match(symbols, ipa, &size)) {
            buffer_append(out, ipa.data, size);
        } else {
            size = larger(utf8_decode(ipa, &(uint32_t){0}), 1);
            unicode_append_nfd(out, slice_of(ipa.data, size));
        }
    }
}

/* True if any phoneme got an ID. */
static bool encode_sentence(const struct tokenizer *tokenizer, struct slice ipa, json_t *ids,
                            json_t *unknown) {
    bool has_phonemes = false;
    add_mark(tokenizer, tokenizer->bos, ids);
    add_mark(tokenizer, tokenizer->blank, ids);
    while (ipa.size) {
        size_t size;
        json_t *found = symbols_match(&tokenizer->symbols, ipa, &size);
        if (!found) {
            json_array_append_new(unknown, json_integer(unicode_take(&ipa)));
            continue;
        }
        json_array_extend(ids, found);
        add_mark(tokenizer, tokenizer->blank, ids);
        for (struct slice symbol = slice_of(ipa.data, size); symbol.size;) {
            uint32_t c = unicode_take(&symbol);
            has_phonemes |= c != ' ' && !unicode_is_punctuation(c);
        }
        ipa = slice_after(ipa, size);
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
    SCOPED_BUFFER spelt = {0};
    respell(&tokenizer->symbols, ipa, &spelt);
    bool has_phonemes = false;
    /* Piper marks each sentence by itself. */
    for (struct slice rest = buffer_slice(&spelt); rest.size;) {
        size_t size = is_piper ? sentence_size(rest) : rest.size;
        has_phonemes |= encode_sentence(tokenizer, slice_of(rest.data, size), ids, unknown);
        rest = slice_after(rest, smaller(size + 1, rest.size));
    }
    TRY(buffer_status(&spelt));
    return has_phonemes ? ST_OK
                        : fail(ST_BAD_VALUE, "the symbol table has none of the phonemes %s", QUOTE(ipa));
}
