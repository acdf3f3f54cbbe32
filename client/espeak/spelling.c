#include "spelling.h"

#include <ctype.h>

#include "text.h"
#include "unicode.h"

enum { SHADDA = 0x651, BENGALI_NUKTA = 0x9bc, LETTER_APOSTROPHE = 0x2bc, WIDE_OFFSET = 0xfee0 };

/* NFC takes these three Bengali letters apart, and espeak-ng knows them only whole. */
static uint32_t with_nukta(uint32_t c) {
    return c == 0x9a1 ? 0x9dc : c == 0x9a2 ? 0x9dd : c == 0x9af ? 0x9df : 0;
}

/* NFC puts an Arabic vowel before the shadda, and espeak-ng would then double the vowel. */
static bool is_arabic_vowel(uint32_t c) {
    return c >= 0x64b && c < SHADDA;
}

/* espeak-ng skips full-width digits, and knows only the plain apostrophe in Ukrainian. */
static uint32_t plain_form(uint32_t c, uint32_t next) {
    if (c > WIDE_OFFSET && c < WIDE_OFFSET + 0x80 && isalnum((int)(c - WIDE_OFFSET)))
        return c - WIDE_OFFSET;
    return c == LETTER_APOSTROPHE && next >= 0x400 && next < 0x500 ? '\'' : c;
}

/* Chinese corpora mark the strength of a pause as #1 to #4. */
static bool is_pause_mark(uint32_t before, uint32_t c, uint32_t next) {
    return c == '#' && next >= '1' && next <= '4' && before >= 0x2000;
}

void spelling_append(struct buffer *out, struct slice text) {
    SCOPED_BUFFER normal = {0};
    unicode_append_nfc(&normal, text);
    uint32_t c = 0;
    for (struct slice rest = buffer_slice(&normal); rest.size;) {
        uint32_t before = c;
        c = unicode_take(&rest);
        uint32_t next = unicode_first(rest);
        if (is_pause_mark(before, c, next)) {
            unicode_take(&rest);
            continue;
        }
        if (next == BENGALI_NUKTA && with_nukta(c)) {
            c = with_nukta(c);
            unicode_take(&rest);
        } else if (next == SHADDA && is_arabic_vowel(c)) {
            utf8_append(out, unicode_take(&rest));
        }
        /* A soft hyphen, a joiner of words or a byte order mark would break its word in two. */
        if (unicode_is_among(c, U"\u00ad\u2060\ufeff"))
            continue;
        /* espeak-ng takes some control characters for commands. */
        utf8_append(out, unicode_is_blank(c) ? ' ' : plain_form(c, next));
    }
    out->failed |= normal.failed;
}
