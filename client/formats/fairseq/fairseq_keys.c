#include "fairseq_keys.h"

#include <stdio.h>

#include "stream.h"
#include "text.h"

static status_t count_line(void *count, const struct lines *lines, struct slice line) {
    if (line.size)
        *(size_t *)count = lines->cursor.lines_read;
    return ST_OK;
}

status_t fairseq_count_lines(const char *path, size_t *count) {
    *count = 0;
    TRY(stream_refuse_pipe(path));
    return lines_each(path, count_line, count);
}

static status_t open_tsv(struct fairseq_keys *keys, size_t count) {
    size_t lines;
    TRY(fairseq_count_lines(keys->tsv.text, &lines));
    if (lines != count + 1)
        return fail(
            ST_BAD_VALUE,
            "it lists %zu files below its root line, but there are %zu entries, so they do not line up",
            lines - (lines > 0), count);
    TRY(lines_init(&keys->lines, keys->tsv.text));
    return lines_next(&keys->lines, &(struct slice){0});
}

status_t fairseq_keys_init(struct fairseq_keys *keys, const char *tsv, size_t count) {
    *keys = (struct fairseq_keys){.tsv = path_format("%s", tsv ? tsv : "")};
    return tsv ? blame_file(tsv, open_tsv(keys, count)) : ST_OK;
}

status_t fairseq_keys_next(struct fairseq_keys *keys, struct slice *key) {
    if (!keys->lines.path) {
        snprintf(keys->number, sizeof keys->number, "%zu", keys->next++);
        *key = slice_of_text(keys->number);
        return ST_OK;
    }
    if (lines_next(&keys->lines, key) != ST_OK)
        return fail(ST_IO, "%s changed while it was read", QUOTE_TEXT(keys->tsv.text));
    const uint8_t *tab = key->size ? memchr(key->data, '\t', key->size) : NULL;
    key->size = tab ? (size_t)(tab - key->data) : key->size;
    return ST_OK;
}

void fairseq_keys_fini(struct fairseq_keys *keys) {
    if (keys->lines.path)
        lines_fini(&keys->lines);
}
