#include "phones.h"

#include <ctype.h>

#include "text.h"

bool phones_has_ipa(struct slice text) {
    static const char *const signs[] = {"ˈ", "ˌ", "ː", "ɪ", "ɹ", "ɾ", "ʃ", "ɐ", "ɚ", "ɡ", "ɑ", "ʁ", "ʌ", "ʊ"};
    for (size_t i = 0; text.size && i < COUNT_OF(signs); i++)
        if (memmem(text.data, text.size, signs[i], strlen(signs[i])))
            return true;
    return false;
}

/* Takes the next run of letters and digits. It is empty at the end. */
static struct slice take_symbol(struct slice *text) {
    while (text->size && text->data[0] < 0x80 && !isalnum(text->data[0]))
        *text = slice_after(*text, 1);
    size_t size = 0;
    while (size < text->size && (text->data[size] >= 0x80 || isalnum(text->data[size])))
        size++;
    struct slice symbol = slice_of(text->data, size);
    *text = slice_after(*text, size);
    return symbol;
}

static bool is_listed(const char *list, struct slice symbol) {
    return symbol.size <= 3 && strstr(list, FORMAT(" %.*s ", (int)symbol.size, (const char *)symbol.data));
}

bool phones_is_arpabet(struct slice text) {
    static const char vowels[] = " AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW ";
    static const char others[] = " B CH D DH F G HH JH K L M N NG P R S SH T TH V W Y Z ZH sp spn sil ";
    size_t count = 0;
    size_t known = 0;
    size_t vowel_count = 0;
    for (struct slice symbol; count - known <= known / 4 + 1 && (symbol = take_symbol(&text)).size; count++) {
        symbol.size -= symbol.size == 3 && isdigit(symbol.data[2]);
        bool is_vowel = is_listed(vowels, symbol);
        vowel_count += is_vowel;
        known += is_vowel || is_listed(others, symbol);
    }
    /* "AH" and "OW" are words too, and so are the letters of an abbreviation. */
    return vowel_count && known > vowel_count && count - known <= known / 4;
}

bool phones_is_likely(struct slice text) {
    if (phones_has_ipa(text) || phones_is_arpabet(text))
        return true;
    size_t count = 0;
    size_t letters = 0;
    size_t numbered = 0;
    for (struct slice symbol; (symbol = take_symbol(&text)).size; count++) {
        bool is_capitalised = isupper(symbol.data[0]) && symbol.size > 1 && islower(symbol.data[1]);
        if (!isalpha(symbol.data[0]) || is_capitalised)
            return false;
        letters += symbol.size;
        numbered += isdigit(symbol.data[symbol.size - 1]) != 0;
    }
    /* Words have three letters or more on average in any language that spaces them, and phones about two. */
    return count >= 2 && (numbered * 2 >= count || (count >= 4 && letters * 2 < count * 5));
}
