#include "text.h"

#include <ctype.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <utf8proc.h>

size_t utf8_decode(struct slice text, uint32_t *code_point) {
    /* Most keys are ASCII, and each read checks one. */
    utf8proc_int32_t read = text.size ? text.data[0] : 0;
    utf8proc_ssize_t length =
        read < 0x80 ? text.size > 0 : utf8proc_iterate(text.data, (utf8proc_ssize_t)text.size, &read);
    if (length > 0)
        *code_point = (uint32_t)read;
    return length > 0 ? (size_t)length : 0;
}

void utf8_append(struct buffer *out, uint32_t code_point) {
    uint8_t bytes[4];
    buffer_append(out, bytes, (size_t)utf8proc_encode_char((utf8proc_int32_t)code_point, bytes));
}

bool utf8_valid(struct slice text) {
    while (text.size) {
        uint32_t code_point;
        size_t length = utf8_decode(text, &code_point);
        if (length == 0)
            return false;
        text = slice_after(text, length);
    }
    return true;
}

struct slice utf8_skip_mark(struct slice text) {
    return slice_after(text, slice_starts_with(text, slice_of_text("\xef\xbb\xbf")) ? 3 : 0);
}

bool text_is_control(uint32_t c) {
    return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x61c || c == 0x200e || c == 0x200f ||
           (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

void text_append_printable(struct buffer *out, struct slice text) {
    while (text.size) {
        uint32_t c = 0;
        size_t length = utf8_decode(text, &c);
        if (length && !text_is_control(c))
            buffer_append(out, text.data, length);
        else if (c == '\n')
            buffer_append_text(out, "\\n");
        else if (c == '\t')
            buffer_append_text(out, "\\t");
        else if (length > 1)
            buffer_printf(out, "\\u%04x", c);
        else
            buffer_printf(out, "\\x%02x", text.data[0]);
        text = slice_after(text, larger(length, 1));
    }
}

enum { LONGEST_SUGGESTION = 64 };

/* Bytes added, dropped, changed or swapped with their neighbours, whatever their case. */
static size_t edit_distance(struct slice a, struct slice b) {
    uint8_t cost[LONGEST_SUGGESTION + 1][LONGEST_SUGGESTION + 1];
    for (size_t i = 0; i <= a.size; i++) {
        for (size_t k = 0; k <= b.size; k++) {
            size_t best = i + k;
            if (i && k)
                best = smaller(smaller(cost[i - 1][k], cost[i][k - 1]) + 1,
                               cost[i - 1][k - 1] + (tolower(a.data[i - 1]) != tolower(b.data[k - 1])));
            if (i > 1 && k > 1 && a.data[i - 1] == b.data[k - 2] && a.data[i - 2] == b.data[k - 1])
                best = smaller(best, cost[i - 2][k - 2] + 1);
            cost[i][k] = (uint8_t)best;
        }
    }
    return cost[a.size][b.size];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate) {
    struct slice typed = suggestion->typed;
    struct slice other = slice_of_text(candidate);
    if (typed.size == 0 || !other.data || larger(typed.size, other.size) > LONGEST_SUGGESTION)
        return;
    size_t distance = edit_distance(typed, other);
    bool is_close = distance <= smaller(larger(typed.size / 3, 1), 3) ||
                    (typed.size >= 3 && memmem(other.data, other.size, typed.data, typed.size));
    if (is_close && (!suggestion->best || distance < suggestion->distance))
        *suggestion = (struct suggestion){typed, candidate, distance};
}

static size_t character_start(const struct buffer *text, size_t at) {
    while (at > 0 && (text->data[at] & 0xc0) == 0x80)
        at--;
    return at;
}

struct quoted text_quote(struct slice text) {
    struct quoted quoted;
    const size_t kept = (sizeof quoted.text - 8) / 2;
    SCOPED_BUFFER shown = {0};
    size_t start = text.size > 4 * kept ? 2 * kept : 0;
    text_append_printable(&shown, slice_of(text.data, start));
    text_append_printable(&shown, slice_after(text, start ? text.size - start : 0));
    const char *all = buffer_text(&shown);
    if (shown.size <= 2 * kept)
        snprintf(quoted.text, sizeof quoted.text, "\"%s\"", all);
    else
        snprintf(quoted.text, sizeof quoted.text, "\"%.*s...%s\"", (int)character_start(&shown, kept), all,
                 all + character_start(&shown, shown.size - kept + 3));
    return quoted;
}

double text_read_real(const char *text, char **end) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL); /* glibc has it at hand, so this cannot fail */
    double real = strtod_l(text, end, plain);
    freelocale(plain);
    return real;
}

static const char *parse_leading_number(const char *text, double *number) {
    char *end;
    *number = text_read_real(text, &end);
    return end != text && isfinite(*number) && *number >= 0 ? end : NULL;
}

bool text_parse_number(const char *text, double *number) {
    const char *end = parse_leading_number(text, number);
    return end && *end == '\0';
}

bool text_parse_size(const char *text, uint64_t *size) {
    static const char units[] = "KMGT";
    double number;
    const char *rest = parse_leading_number(text, &number);
    if (!rest)
        return false;
    rest += strspn(rest, " ");
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (unit) {
        number *= (double)(1ULL << (10 * (unit - units + 1)));
        rest += rest[1] == 'i' ? 2 : 1;
    }
    if ((*rest && strcasecmp(rest, "B") != 0) || number > 0x1p62)
        return false;
    *size = (uint64_t)number;
    return true;
}

bool text_parse_duration(const char *text, double *seconds) {
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"s", 1}, {"min", 60}, {"h", 3600}, {"d", 86400}, {"w", 604800}};
    const char *rest = parse_leading_number(text, seconds);
    for (size_t i = 0; rest && i < COUNT_OF(units); i++) {
        if (strcmp(rest + strspn(rest, " "), units[i].name) == 0) {
            *seconds *= units[i].seconds;
            return *seconds < 1e12;
        }
    }
    return false;
}

struct formatted text_format(const char *format, ...) {
    struct formatted formatted;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(formatted.text, sizeof formatted.text, format, arguments);
    va_end(arguments);
    return formatted;
}

struct short_text text_format_size(uint64_t size) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double number = (double)size;
    size_t unit = 0;
    for (; number >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        number /= 1024;
    struct short_text shown;
    snprintf(shown.text, sizeof shown.text, "%.*f %s", unit ? 1 : 0, number, units[unit]);
    return shown;
}

struct short_text text_format_duration(double seconds) {
    static const struct {
        double seconds;
        const char *name;
    } units[] = {{1, "s"}, {60, "min"}, {3600, "h"}, {86400, "d"}};
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && seconds >= 2 * units[unit + 1].seconds)
        unit++;
    double number = seconds / units[unit].seconds;
    struct short_text shown;
    snprintf(shown.text, sizeof shown.text, "%.*f %s", number < 10 ? 1 : 0, number, units[unit].name);
    return shown;
}
