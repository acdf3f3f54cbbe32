#include "phrasing.h"

#include <ctype.h>

#include "text.h"
#include "unicode.h"
#include "voice.h"

/* The mark that stands for a character in the result, or 0 if it is no punctuation. */
static uint32_t sign_of(uint32_t c) {
    static const char32_t typed[] = U"!\"(),.:;?¡¿«»—…“”[]{}„–。，、！？：；（）「」،؛؟।॥۔።፣፤፧։";
    static const char32_t signs[] = U"!\"(),.:;?¡¿«»—…“”()()“—.,,!?:;()“”,;?....,;?.";
    _Static_assert(sizeof typed == sizeof signs, "one sign for each character");
    for (size_t i = 0; typed[i]; i++)
        if (typed[i] == c)
            return signs[i];
    return 0;
}

static bool is_digit(uint32_t c) {
    return c >= '0' && c <= '9';
}

static bool is_ordinal_dot(uint32_t before, struct slice after) {
    uint32_t next = unicode_take(&after);
    if (!is_digit(before) || (next != ' ' && next != '-') || !voice_reads_ordinals())
        return false;
    while (next == ' ')
        next = unicode_take(&after);
    return next == '-' || unicode_is_lower(next);
}

/* As in 3.14, 1,000, 10:30, U.S.A and "der 3. Hafen", where the mark is read with its word. */
static bool is_inside_word(uint32_t before, uint32_t c, struct slice after) {
    if (before >= 0x80 || after.size == 0)
        return false;
    if (c == ',' || c == ':')
        return is_digit(before) && is_digit(after.data[0]);
    return c == '.' &&
           (is_ordinal_dot(before, after) ||
            (isalnum((int)before) ? isalnum(after.data[0]) : before == ' ' && is_digit(after.data[0])));
}

static bool starts_with_lone_letter(struct slice text) {
    while (unicode_first(text) == ' ')
        unicode_take(&text);
    return unicode_is_letter(unicode_take(&text)) && !unicode_is_letter(unicode_first(text));
}

/* How the last clause stands. */
enum ending { OPEN, AFTER_DOT, ENDED };

/* One mark ends a clause, or the dot of "etc." and the mark after it. Any further one becomes a space. */
static void append_spoken_mark(struct buffer *spoken, uint32_t c, struct slice after, enum ending *ending) {
    uint32_t sign = sign_of(c);
    uint32_t next = unicode_first(after);
    if (unicode_is_among(sign, U"\"«»“”()")) {
        utf8_append(spoken, sign == '(' || sign == ')' ? sign : '"');
        *ending = *ending == OPEN ? OPEN : ENDED;
    } else if (*ending == ENDED || (*ending == AFTER_DOT && sign == '.')) {
        buffer_append_text(spoken, " ");
    } else if (*ending == AFTER_DOT && spoken->size > 1 && !is_digit(spoken->data[spoken->size - 2]) &&
               starts_with_lone_letter(after)) {
        /* espeak-ng would read "p.m., a" as three letters of one abbreviation. */
        buffer_append_text(spoken, " , ");
        *ending = ENDED;
    } else if (sign == U'…' || (c == '.' && next == '.')) {
        buffer_append_text(spoken, "; ");
        *ending = ENDED;
    } else {
        utf8_append(spoken, c);
        *ending = c == '.' ? AFTER_DOT : ENDED;
        /* A dash joins its words, and so does the dot of an abbreviation such as "т.е.". */
        bool joins = sign == U'—' || (c == '.' && (unicode_is_lower(next) || sign_of(next)));
        buffer_append(spoken, " ", !joins && next != ' ');
    }
}

status_t phrasing_init(struct phrasing *phrasing, struct slice text) {
    *phrasing = (struct phrasing){0};
    struct buffer *spoken = &phrasing->spoken;
    enum ending ending = ENDED;
    for (uint32_t before = ' ', c; text.size; before = c) {
        c = unicode_take(&text);
        if (!sign_of(c) || is_inside_word(before, c, text)) {
            utf8_append(spoken, c);
            bool is_silent = c == ' ' || unicode_is_among(c, U"'‘’-‹›");
            ending = !is_silent ? OPEN : ending == OPEN ? OPEN : ENDED;
            continue;
        }
        struct mark mark = {.start = spoken->size,
                            .sign = sign_of(c),
                            .gap_before = before == ' ',
                            .gap_after = unicode_first(text) == ' '};
        append_spoken_mark(spoken, c, text, &ending);
        mark.end = spoken->size;
        buffer_append(&phrasing->marks, &mark, sizeof mark);
    }
    TRY(buffer_status(spoken));
    return buffer_status(&phrasing->marks);
}

void phrasing_fini(struct phrasing *phrasing) {
    buffer_fini(&phrasing->spoken);
    buffer_fini(&phrasing->marks);
}
