#include "manifest.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "text.h"

struct manifest {
    FILE *file;
    char *line;
    size_t capacity;
    size_t line_number;
};

status_t manifest_new(const char *path, struct manifest **manifest) {
    *manifest = calloc(1, sizeof **manifest);
    if (!*manifest)
        return fail_memory();
    (*manifest)->file = fopen(path, "re");
    return (*manifest)->file ? ST_OK : fail_errno("cannot open %s", QUOTE_TEXT(path));
}

static struct slice trim(struct slice text) {
    while (text.size && isspace(text.data[0]))
        text = slice_after(text, 1);
    while (text.size && isspace(text.data[text.size - 1]))
        text.size--;
    return text;
}

status_t manifest_next(struct manifest *manifest, struct manifest_row *row) {
    struct slice line = NO_SLICE;
    while (line.size == 0) {
        ssize_t size = getline(&manifest->line, &manifest->capacity, manifest->file);
        if (size < 0)
            return ferror(manifest->file) ? fail_errno("cannot read the manifest") : ST_MISS;
        manifest->line_number++;
        line = slice_of(manifest->line, (size_t)size);
        line = trim(slice_after(line, slice_starts_with(line, slice_of_text("\xef\xbb\xbf")) ? 3 : 0));
    }
    *row = (struct manifest_row){.line = manifest->line_number, .problem = "the row is not key|text"};
    const uint8_t *bar = memchr(line.data, '|', line.size);
    if (!bar)
        return ST_OK;
    row->key = trim(slice_of(line.data, (size_t)(bar - line.data)));
    row->text = trim(slice_after(line, (size_t)(bar - line.data) + 1));
    if (!row->text.size || !memchr(row->text.data, '|', row->text.size))
        row->problem = utf8_valid(line) ? NULL : "the row is not UTF-8";
    return ST_OK;
}

void manifest_free(struct manifest *manifest) {
    if (!manifest)
        return;
    if (manifest->file)
        fclose(manifest->file);
    free(manifest->line);
    free(manifest);
}
