#include "lines.h"

#include <errno.h>
#include <stdlib.h>

#include "bounds.h"

#define MAX_LINE_SIZE (64 * MIB)

static bool is_blank(uint8_t c) {
    return c == ' ' || c == '\t' || c == '\r';
}

static struct slice skip_blanks(struct slice text) {
    while (text.size && is_blank(text.data[0]))
        text = slice_after(text, 1);
    return text;
}

static size_t line_size(const struct line_cursor *cursor, size_t limit) {
    const uint8_t *start = cursor->rest.data;
    if (!cursor->cr_ends_lines) {
        const uint8_t *feed = memchr(start, '\n', limit);
        return feed ? (size_t)(feed - start) - (feed > start && feed[-1] == '\r') : limit;
    }
    size_t size = 0;
    while (size < limit && start[size] != '\n' && start[size] != '\r')
        size++;
    return size;
}

bool line_cursor_take(struct line_cursor *cursor, size_t limit, struct slice *line) {
    size_t size = line_size(cursor, smaller(cursor->rest.size, limit + 2));
    if (size > limit)
        return false;
    *line = slice_of(cursor->rest.data, size);
    struct slice rest = slice_after(cursor->rest, size);
    cursor->rest =
        slice_after(rest, slice_starts_with(rest, slice_of("\r\n", 2)) ? 2 : smaller(rest.size, 1));
    cursor->lines_read++;
    return true;
}

status_t lines_init(struct lines *lines, const char *path) {
    *lines = (struct lines){.path = path, .cursor.cr_ends_lines = true};
    TRY(decoder_init(&lines->decoder, path, NULL));
    TRY(decoder_check_text(&lines->decoder));
    lines->cursor.rest = utf8_skip_mark(buffer_slice(&lines->decoder.text));
    return ST_OK;
}

static status_t fill_window(void *decoder, struct slice *rest, size_t wanted) {
    return decoder_fill(decoder, rest, wanted);
}

struct json_walk lines_as_json(struct lines *lines, size_t flags, const char *complaint) {
    return (struct json_walk){lines->cursor.rest, fill_window, &lines->decoder, flags,
                              .complaint = complaint};
}

status_t lines_next(struct lines *lines, struct slice *line) {
    struct line_cursor *cursor = &lines->cursor;
    for (;;) {
        struct line_cursor after = *cursor;
        if (!line_cursor_take(&after, MAX_LINE_SIZE, line))
            return fail(ST_BAD_VALUE, "line %zu is longer than the limit of %s", cursor->lines_read + 1,
                        SIZE_TEXT(MAX_LINE_SIZE));
        if (lines->decoder.at_end && cursor->rest.size == 0)
            return ST_MISS;
        /* Only what follows a line shows that it is whole. */
        if (lines->decoder.at_end || after.rest.size) {
            *cursor = after;
            break;
        }
        TRY(decoder_fill(&lines->decoder, &cursor->rest, cursor->rest.size + 4096));
    }
    *line = skip_blanks(*line);
    while (line->size && is_blank(line->data[line->size - 1]))
        line->size--;
    return ST_OK;
}

void lines_fini(struct lines *lines) {
    decoder_fini(&lines->decoder);
}

status_t lines_each(const char *path,
                    status_t (*visit)(void *context, const struct lines *lines, struct slice line),
                    void *context) {
    SCOPED(lines_fini) struct lines lines;
    TRY(lines_init(&lines, path));
    status_t status;
    for (struct slice line; (status = lines_next(&lines, &line)) == ST_OK;)
        if ((status = visit(context, &lines, line)) != ST_OK)
            break;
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
