#include "capitals.h"

#include "text.h"
#include "unicode.h"

enum { DOTLESS_I = 0x131 };

bool capitals_only(struct slice text) {
    size_t words = 0;
    for (bool is_in_word = false; text.size;) {
        uint32_t c = unicode_take(&text);
        if (unicode_is_upper(c)) {
            words += !is_in_word;
            is_in_word = true;
        } else if (unicode_is_blank(c)) {
            is_in_word = false;
        } else if (unicode_is_letter(c) && !unicode_is_combining(c)) {
            return false;
        }
    }
    return words > 1;
}

void capitals_append_lower(struct buffer *out, struct slice text, bool has_dotless_i) {
    while (text.size) {
        uint32_t c = unicode_take(&text);
        utf8_append(out, c == 'I' && has_dotless_i ? DOTLESS_I : unicode_to_lower(c));
    }
}
