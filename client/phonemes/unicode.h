/* Normal forms, and the classes of characters that decide how a text is read. */
#pragma once

#include <uchar.h>

#include "bytes.h"

/* `text` is UTF-8. */
void unicode_append_nfc(struct buffer *out, struct slice text);
void unicode_append_nfd(struct buffer *out, struct slice text);

/* A letter, or a sign that is written on one. */
bool unicode_is_letter(uint32_t c);
bool unicode_is_combining(uint32_t c);
bool unicode_is_number(uint32_t c);
uint32_t unicode_to_lower(uint32_t c);
bool unicode_is_lower(uint32_t c);
bool unicode_is_upper(uint32_t c);
/* White space, or a control character. */
bool unicode_is_blank(uint32_t c);
bool unicode_is_punctuation(uint32_t c);
bool unicode_is_among(uint32_t c, const char32_t *list);

/* Takes the next character of UTF-8, or gives 0 at its end. */
uint32_t unicode_take(struct slice *text);
/* The same from its other end. */
uint32_t unicode_take_last(struct slice *text);

static inline uint32_t unicode_first(struct slice text) {
    return unicode_take(&text);
}
