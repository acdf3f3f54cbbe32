/* UTF-8, and showing users' text without letting it control a terminal or a log. */
#pragma once

#include "bytes.h"

/* Reads one code point. Returns its length in bytes, or 0 where `text` is empty or not UTF-8. */
size_t utf8_decode(struct slice text, uint32_t *code_point);
void utf8_append(struct buffer *out, uint32_t code_point);
bool utf8_valid(struct slice text);
/* Without a byte order mark at its start. */
struct slice utf8_skip_mark(struct slice text);

/* C0 and C1 controls, line separators, and the marks that change the direction of text. */
bool text_is_control(uint32_t code_point);
/* Appends `text` with those and invalid bytes written as escapes such as \n and \x1b. Canonical JSON stays
 * JSON. */
void text_append_printable(struct buffer *out, struct slice text);

/* Finds what was meant by a mistyped word. Start it with `typed` alone. */
struct suggestion {
    struct slice typed;
    const char *best; /* NULL unless one is close */
    size_t distance;
};

/* The candidate has to outlast the suggestion. */
void suggestion_offer(struct suggestion *suggestion, const char *candidate);

struct quoted {
    char text[400];
};

/* Printable text in double quotes, with the middle of a long one left out. */
struct quoted text_quote(struct slice text);

/* For printf arguments: the text lasts until the end of the statement. */
#define QUOTE(slice) (text_quote(slice).text)
#define QUOTE_TEXT(string) QUOTE(slice_of_text(string))

/* Puts the path before this thread's message if `status`, which comes back, is a failure. */
static inline status_t blame_file(const char *path, status_t status) {
    return status == ST_OK ? ST_OK : fail(status, "%s: %s", QUOTE_TEXT(path), failure_text());
}

/* As strtod(), but with a point even where the program's locale has a decimal comma. */
double text_read_real(const char *text, char **end);
/* Reads a whole string as a size such as 512, 64K or 1.5GiB. Units are powers of 1,024. */
bool text_parse_size(const char *text, uint64_t *size);
/* Reads a whole string as a time such as 90min, 12h or 30d. There is no "m", which may be meant as months. */
bool text_parse_duration(const char *text, double *seconds);
/* Reads a whole string as a finite number that is not negative. */
bool text_parse_number(const char *text, double *number);

/* "1 record", "2 records". */
static inline const char *plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

struct formatted {
    char text[4096];
};

/* As sprintf(), for a text that is no path. One that does not fit is cut short. */
struct formatted text_format(const char *format, ...) PRINTF_LIKE(1, 2);
#define FORMAT(...) (text_format(__VA_ARGS__).text)

struct short_text {
    char text[24];
};

struct short_text text_format_size(uint64_t size);
#define SIZE_TEXT(size) (text_format_size(size).text)

struct short_text text_format_duration(double seconds);
#define DURATION_TEXT(seconds) (text_format_duration(seconds).text)
