#include "unicode.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "text.h"

static void append_form(struct buffer *out, struct slice text, utf8proc_option_t form) {
    uint8_t *normal = NULL;
    utf8proc_ssize_t size = utf8proc_map(text.data, (utf8proc_ssize_t)text.size, &normal, form);
    out->failed |= size < 0;
    if (size > 0)
        buffer_append(out, normal, (size_t)size);
    free(normal);
}

void unicode_append_nfc(struct buffer *out, struct slice text) {
    append_form(out, text, UTF8PROC_STABLE | UTF8PROC_COMPOSE);
}

void unicode_append_nfd(struct buffer *out, struct slice text) {
    append_form(out, text, UTF8PROC_STABLE | UTF8PROC_DECOMPOSE);
}

/* Unicode's general category, such as "Lu". */
static const char *category(uint32_t c) {
    return utf8proc_category_string((utf8proc_int32_t)c);
}

bool unicode_is_letter(uint32_t c) {
    return category(c)[0] == 'L' || unicode_is_combining(c);
}

bool unicode_is_combining(uint32_t c) {
    return category(c)[0] == 'M';
}

bool unicode_is_number(uint32_t c) {
    return category(c)[0] == 'N';
}

uint32_t unicode_to_lower(uint32_t c) {
    return (uint32_t)utf8proc_tolower((utf8proc_int32_t)c);
}

bool unicode_is_lower(uint32_t c) {
    return strcmp(category(c), "Ll") == 0;
}

bool unicode_is_upper(uint32_t c) {
    return strcmp(category(c), "Lu") == 0;
}

bool unicode_is_blank(uint32_t c) {
    return category(c)[0] == 'Z' || strcmp(category(c), "Cc") == 0;
}

bool unicode_is_punctuation(uint32_t c) {
    return category(c)[0] == 'P';
}

bool unicode_is_among(uint32_t c, const char32_t *list) {
    while (*list && *list != c)
        list++;
    return *list != 0;
}

uint32_t unicode_take(struct slice *text) {
    uint32_t c = 0;
    if (text->size)
        *text = slice_after(*text, larger(utf8_decode(*text, &c), 1));
    return c;
}

uint32_t unicode_take_last(struct slice *text) {
    struct slice whole = *text;
    for (bool is_inside = true; is_inside && text->size;)
        is_inside = (text->data[--text->size] & 0xc0) == 0x80;
    return unicode_first(slice_after(whole, text->size));
}
