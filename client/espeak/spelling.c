#include "spelling.h"

#include "text.h"
#include "unicode.h"

enum { SHADDA = 0x651, BENGALI_NUKTA = 0x9bc };

/* NFC takes these three Bengali letters apart, and espeak-ng knows them only whole. */
static uint32_t with_nukta(uint32_t c) {
    return c == 0x9a1 ? 0x9dc : c == 0x9a2 ? 0x9dd : c == 0x9af ? 0x9df : 0;
}

/* NFC puts an Arabic vowel before the shadda, and espeak-ng would then double the vowel. */
static bool is_arabic_vowel(uint32_t c) {
    return c >= 0x64b && c < SHADDA;
}

void spelling_append(struct buffer *out, struct slice text) {
    struct buffer normal = {0};
    unicode_append_nfc(&normal, text);
    for (struct slice rest = buffer_slice(&normal); rest.size;) {
        uint32_t c = unicode_take(&rest);
        uint32_t next = unicode_first(rest);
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
        utf8_append(out, unicode_is_blank(c) ? ' ' : c);
    }
    out->failed |= normal.failed;
    buffer_fini(&normal);
}
