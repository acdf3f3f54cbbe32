#include "lines.h"

#include <errno.h>
#include <stdlib.h>

#include "bounds.h"
#include "text.h"

#define MAX_LINE_SIZE (64 * MIB)

static bool is_blank(uint8_t c) {
    return c == ' ' || c == '\t' || c == '\r';
}

static struct slice skip_blanks(struct slice text) {
    while (text.size && is_blank(text.data[0]))
        text = slice_after(text, 1);
    return text;
}

status_t lines_init(struct lines *lines, const char *path) {
    *lines = (struct lines){.path = path};
    TRY(decoder_init(&lines->decoder, path, NULL));
    TRY(decoder_check_text(&lines->decoder));
    lines->rest = utf8_skip_mark(buffer_slice(&lines->decoder.text));
    return ST_OK;
}

static size_t line_size(struct slice text) {
    size_t size = 0;
    while (size < text.size && text.data[size] != '\n' && text.data[size] != '\r')
        size++;
    return size;
}

status_t lines_next(struct lines *lines, struct slice *line) {
    size_t size;
    /* Two bytes more, for a line end of CR and LF. */
    while ((size = line_size(lines->rest)) + 2 > lines->rest.size && !lines->decoder.at_end) {
        if (size > MAX_LINE_SIZE)
            return fail(ST_BAD_VALUE, "line %zu is longer than the limit of %s", lines->number + 1,
                        SIZE_TEXT(MAX_LINE_SIZE));
        TRY(decoder_fill(&lines->decoder, &lines->rest, size + 4096));
    }
    if (lines->rest.size == 0)
        return ST_MISS;
    *line = skip_blanks(slice_of(lines->rest.data, size));
    while (line->size && is_blank(line->data[line->size - 1]))
        line->size--;
    struct slice end = slice_after(lines->rest, size);
    lines->rest = slice_after(end, slice_starts_with(end, slice_of_text("\r\n")) ? 2 : smaller(end.size, 1));
    lines->number++;
    return ST_OK;
}

void lines_fini(struct lines *lines) {
    decoder_fini(&lines->decoder);
}

status_t lines_each(const char *path,
                    status_t (*visit)(void *context, const struct lines *lines, struct slice line),
                    void *context) {
    struct lines lines;
    status_t status = lines_init(&lines, path);
    for (struct slice line; status == ST_OK && (status = lines_next(&lines, &line)) == ST_OK;)
        status = visit(context, &lines, line);
    lines_fini(&lines);
    return status == ST_MISS ? ST_OK : status;
}

struct slice take_word(struct slice *text) {
    *text = skip_blanks(*text);
    struct slice word = slice_of(text->data, 0);
    while (word.size < text->size && !is_blank(text->data[word.size]))
        word.size++;
    *text = skip_blanks(slice_after(*text, word.size));
    return word;
}

bool word_is_integer(struct slice word, int64_t *number) {
    char text[24];
    if (word.size == 0 || word.size >= sizeof text)
        return false;
    *slice_copy((uint8_t *)text, word) = '\0';
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    return end == text + word.size && errno == 0;
}

status_t append_integers(struct buffer *out, struct slice text, size_t width) {
    for (struct slice words; (words = take_word(&text)).size;) {
        while (words.size) {
            const uint8_t *comma = memchr(words.data, ',', words.size);
            struct slice word = slice_of(words.data, comma ? (size_t)(comma - words.data) : words.size);
            int64_t number;
            if (!word_is_integer(word, &number) || (width == 4 && number != (int32_t)number))
                return fail(ST_BAD_VALUE, "%s is no integer of %zu bits", QUOTE(word), 8 * width);
            buffer_append(out, &number, width);
            words = slice_after(words, word.size + (comma != NULL));
        }
    }
    return buffer_status(out);
}
