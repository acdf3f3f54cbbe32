#include "file_names.h"

#include "checksum.h"
#include "text.h"

static const char *const coqui_endings[] = {"", "_phoneme", "_pitch", "_energy"};

static bool is_plain(uint32_t c) {
    return !text_is_control(c) && c != '/' && c != '\\' && c != '~';
}

/* Appends the key's start, with "_" for each character that a name should not have. True if there is none. */
static bool append_plain(struct buffer *out, struct slice key, size_t most) {
    bool plain = true;
    uint32_t c;
    for (size_t at = 0, size; (size = utf8_decode(slice_after(key, at), &c)) && at + size <= most;
         at += size) {
        bool stays = is_plain(c) && (at || c != '.');
        buffer_append(out, stays ? key.data + at : (const uint8_t *)"_", stays ? size : 1);
        plain &= stays;
    }
    return plain;
}

bool file_name_for_key(struct buffer *out, struct slice key) {
    enum { LONGEST = 250, SHOWN = 100 };
    size_t start = out->size;
    /* A name with one of Coqui's endings would be read back as Coqui's. */
    if (key.size <= LONGEST && !coqui_kind(key) && append_plain(out, key, LONGEST))
        return true;
    out->size = start;
    append_plain(out, key, SHOWN);
    buffer_printf(out, "~%016jx", (uintmax_t)checksum_64(key, 0));
    return false;
}

int coqui_kind(struct slice stem) {
    for (int kind = 1; kind < (int)COUNT_OF(coqui_endings); kind++) {
        size_t size = strlen(coqui_endings[kind]);
        if (stem.size > size && slice_is(slice_after(stem, stem.size - size), coqui_endings[kind]))
            return kind;
    }
    return 0;
}

static bool append_base64url(struct buffer *out, struct slice text) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    if (text.size % 4)
        return false;
    for (int padding = 0; padding < 2 && text.size && text.data[text.size - 1] == '='; padding++)
        text.size--;
    uint32_t bits = 0;
    for (size_t i = 0; i < text.size; i++) {
        const char *digit = memchr(digits, text.data[i], sizeof digits - 1);
        if (!digit)
            return false;
        bits = (bits & 0xffff) << 6 | (uint32_t)(digit - digits);
        if (i % 4)
            buffer_append(out, &(uint8_t){(uint8_t)(bits >> (6 - 2 * (i % 4)))}, 1);
    }
    return true;
}

static bool is_coqui_key(struct slice text) {
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] < ' ')
            return false;
    return text.size && memchr(text.data, '#', text.size) && utf8_valid(text);
}

void coqui_append_key(struct buffer *out, struct slice stem, bool with_kind) {
    const char *ending = coqui_endings[coqui_kind(stem)];
    stem.size -= strlen(ending);
    size_t start = out->size;
    if (!append_base64url(out, stem) || !is_coqui_key(slice_after(buffer_slice(out), start))) {
        out->size = start;
        buffer_append(out, stem.data, stem.size);
    }
    buffer_append_text(out, with_kind ? ending : "");
}
