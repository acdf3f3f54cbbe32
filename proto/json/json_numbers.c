#include "json_numbers.h"

static const char numerals[] = "0123456789abcdef";

static void append_in_base(struct buffer *out, const char *digits, unsigned from, unsigned to) {
    uint8_t places[2 * MAX_INTEGER_DIGITS]; /* the lowest first */
    size_t count = 0;
    for (; *digits; digits++) {
        unsigned carry = (unsigned)(*digits <= '9' ? *digits - '0' : *digits - 'a' + 10);
        for (size_t i = 0; i < count || carry; i++) {
            carry += i < count ? places[i] * from : 0;
            places[i] = (uint8_t)(carry % to);
            carry /= to;
            count = larger(count, i + 1);
        }
    }
    while (count)
        buffer_append(out, &numerals[places[--count]], 1);
}

json_t *json_numbers_float(const char *name) {
    return json_pack("{s:s}", "$float", name);
}

json_t *json_numbers_integer(const char *decimal) {
    SCOPED_BUFFER text = {0};
    buffer_append_text(&text, decimal[0] == '-' ? "-0x" : "0x");
    append_in_base(&text, decimal + (decimal[0] == '-'), 10, 16);
    const char *hex = buffer_text(&text);
    return text.failed ? NULL : json_pack("{s:s}", "$int", hex);
}

bool json_numbers_append_integer(struct buffer *out, const json_t *value) {
    const char *text = json_string_value(json_object_get(value, "$int"));
    const char *hex = text ? text + (text[0] == '-') : "";
    if (strncmp(hex, "0x", 2) != 0 || strlen(hex) > MAX_INTEGER_DIGITS || hex[2 + strspn(hex + 2, numerals)])
        return false;
    buffer_append(out, "-", hex != text);
    append_in_base(out, hex + 2, 16, 10);
    return true;
}

bool json_numbers_is_float(const json_t *value) {
    return json_object_get(value, "$float") != NULL;
}
