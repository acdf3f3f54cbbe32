/* Kaldi's archives: a key, a space and an object, again and again. */
#include "bounds.h"
#include "formats.h"
#include "kaldi_object.h"
#include "output.h"
#include "text.h"

/* ST_MISS at the end of the file. */
static status_t read_key(FILE *file, struct buffer *key) {
    int c;
    /* Kaldi writes four zeros too many behind an empty compressed matrix. */
    while ((c = getc(file)) != EOF && (c == '\0' || strchr(" \t\r\n", c)))
        ;
    if (c == EOF)
        return ferror(file) ? fail_errno("cannot read it") : ST_MISS;
    for (key->size = 0; c > ' ' && key->size <= MAX_KEY_SIZE; c = getc(file))
        buffer_append(key, &(uint8_t){(uint8_t)c}, 1);
    if (c == EOF)
        return fail(ST_BAD_VALUE, "cut short: it ends inside the key %s", QUOTE(buffer_slice(key)));
    if (c == '\n' || c == '\r')
        ungetc(c, file);
    else if (c != ' ' && c != '\t')
        return fail(ST_BAD_VALUE, "it is damaged, or is no Kaldi archive: %s stands where a key should",
                    QUOTE(buffer_slice(key)));
    return buffer_status(key);
}

status_t kaldi_ark_read(struct sink *sink, const char *path) {
    SCOPED(close_if_open) FILE *file = NULL;
    SCOPED_BUFFER room = {0};
    SCOPED(held_array_fini) struct held_array held = {0};
    TRY(stream_open(path, &file));
    status_t status;
    while ((status = read_key(file, &room)) == ST_OK) {
        struct slice key = utf8_skip_mark(buffer_slice(&room));
        status_t read = kaldi_object_read(file, &held);
        if (read != ST_OK && !feof(file))
            failure_set("%s; what follows in this file cannot be found without its .scp", failure_text());
        TRY(sink_take_or_skip(sink, path, key, read, &held.array));
        if (read != ST_OK)
            return ST_OK;
    }
    return status == ST_MISS ? ST_OK : status;
}

struct writing {
    struct output ark, scp;
    struct path ark_path;
    uint64_t offset;
    struct buffer entry;
};

static status_t write_entry(void *context, struct slice key, const pc_array *array) {
    struct writing *writing = context;
    for (size_t i = 0; i < key.size; i++)
        if (key.data[i] <= ' ' || key.data[i] == 0x7f)
            return fail(ST_BAD_VALUE, "a Kaldi key cannot hold white space or control characters");
    struct buffer *entry = &writing->entry;
    entry->size = 0;
    buffer_printf(entry, "%.*s ", (int)key.size, (const char *)key.data);
    if (writing->scp.file && fprintf(writing->scp.file, "%s%s:%ju\n", buffer_text(entry),
                                     writing->ark_path.text, (uintmax_t)(writing->offset + entry->size)) < 0)
        return fail_errno("cannot write %s", QUOTE_TEXT(writing->scp.path.text));
    TRY(kaldi_object_append(entry, array));
    writing->offset += entry->size;
    return output_write(&writing->ark, buffer_slice(entry));
}

status_t kaldi_ark_write(struct arrays *arrays, const char *path) {
    struct writing writing = {0};
    bool piped = strcmp(path, "-") == 0;
    int stem = (int)strlen(path) - (path_has_suffix(path, ".ark") || path_has_suffix(path, ".scp") ? 4 : 0);
    TRY(path_absolute(PATH("%.*s.ark", stem, path), &writing.ark_path));
    if (strchr(writing.ark_path.text, '\n'))
        return fail(ST_BAD_ARGUMENT, "a .scp cannot name a path with a line break");
    status_t status = output_begin(&writing.ark, piped ? path : writing.ark_path.text);
    if (status == ST_OK && !piped)
        status = output_begin(&writing.scp, PATH("%.*s.scp", stem, path));
    if (status == ST_OK)
        status = arrays->each(arrays, write_entry, &writing);
    buffer_fini(&writing.entry);
    /* An older list must never point into the new archive. */
    if (status == ST_OK && writing.scp.temporary.text[0])
        remove(writing.scp.path.text);
    status = output_end(&writing.ark, status);
    return piped ? status : output_end(&writing.scp, status);
}
