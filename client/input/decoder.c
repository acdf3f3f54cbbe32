#include "decoder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

#include "text.h"

enum { READ_SIZE = 65536, SNIFF_SIZE = 4096, NEVER_IN_UTF8 = 0xff, TAR_MAGIC_AT = 257 };

struct signature {
    const char *bytes;
    size_t size;
    const char *name;
};

static const struct signature marks[] = {
    {"\xff\xfe\0\0", 4, "UTF-32LE"}, {"\0\0\xfe\xff", 4, "UTF-32BE"}, {"\xff\xfe", 2, "UTF-16LE"},
    {"\xfe\xff", 2, "UTF-16BE"},     {"\xef\xbb\xbf", 3, "UTF-8"},
};

#define USE_PYTHON "read its rows in Python, and give them to cache.build"

static const struct signature containers[] = {
    {"PK\x03\x04", 4, "a zip archive or a workbook; unpack it, or save the sheet as CSV"},
    {"\xd0\xcf\x11\xe0", 4, "an Excel workbook; save the sheet as CSV"},
    {"\x28\xb5\x2f\xfd", 4, "compressed with zstd; pipe it through zstdcat, and give - in its place"},
    {"\xfd\x37zXZ", 5, "compressed with xz; pipe it through xzcat, and give - in its place"},
    {"BZh91AY", 7, "compressed with bzip2; pipe it through bzcat, and give - in its place"},
    {"PAR1\x15", 5, "a Parquet file; " USE_PYTHON},
    {"ARROW1\0", 7, "an Arrow file; " USE_PYTHON},
};

/* The magic of POSIX and that of GNU. */
static const struct signature archives[] = {
    {"ustar\0", 6, "a tar archive; " USE_PYTHON},
    {"ustar  \0", 8, "a tar archive; " USE_PYTHON},
};

static const char *find_signature(struct slice start, const struct signature *signatures, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (slice_starts_with(start, slice_of(signatures[i].bytes, signatures[i].size)))
            return signatures[i].name;
    return NULL;
}

static status_t read_more(struct decoder *decoder, struct buffer *into) {
    uint8_t *space = buffer_extend(into, READ_SIZE);
    if (!space)
        return fail_memory();
    int size = gzread(decoder->file, space, READ_SIZE);
    into->size -= READ_SIZE - (size > 0 ? (size_t)size : 0);
    decoder->at_end = size < READ_SIZE;
    int error;
    gzerror(decoder->file, &error);
    if (error == Z_ERRNO)
        return errno == EISDIR
                   ? fail(ST_BAD_VALUE, "it is a directory; name the manifest in it, such as metadata.csv")
                   : fail_errno("cannot read it");
    if (error == Z_BUF_ERROR || error == Z_DATA_ERROR)
        return fail(ST_BAD_VALUE, "its gzip data is %s; copy or compress it again",
                    error == Z_BUF_ERROR ? "cut short" : "damaged");
    return error == Z_OK ? ST_OK : fail_memory();
}

static status_t convert(struct decoder *decoder) {
    char *in = (char *)decoder->raw.data;
    size_t in_left = decoder->raw.size;
    char chunk[READ_SIZE];
    bool waiting = false;
    while (in_left && !waiting) {
        char *out = chunk;
        size_t out_left = sizeof chunk - 1;
        int error = iconv(decoder->converter, &in, &in_left, &out, &out_left) == (size_t)-1 ? errno : 0;
        waiting = error == EINVAL && !decoder->at_end;
        if (error && error != E2BIG && !waiting) {
            size_t skipped = smaller(decoder->unit, in_left);
            in += skipped;
            in_left -= skipped;
            *out++ = (char)NEVER_IN_UTF8;
        }
        buffer_append(&decoder->text, chunk, (size_t)(out - chunk));
    }
    buffer_consume(&decoder->raw, decoder->raw.size - in_left);
    if (decoder->at_end) {
        /* Some converters hold a letter back in case an accent follows. */
        char *out = chunk;
        iconv(decoder->converter, NULL, NULL, &out, &(size_t){sizeof chunk});
        buffer_append(&decoder->text, chunk, (size_t)(out - chunk));
    }
    return buffer_status(&decoder->text);
}

static bool open_converter(const char *to, const char *from, iconv_t *converter) {
    *converter = iconv_open(to, from);
    return (intptr_t)*converter != -1;
}

/* The size of a line break, or 0 for an unknown encoding. The first one may come with a mark. */
static size_t unit_size(const char *encoding) {
    iconv_t converter;
    if (!encoding[0] || strchr(encoding, '/') || !open_converter(encoding, "UTF-8", &converter))
        return 0;
    char bytes[16];
    size_t left = 0;
    for (int i = 0; i < 2; i++) {
        left = sizeof bytes;
        iconv(converter, &(char *){(char[]){'\n'}}, &(size_t){1}, &(char *){bytes}, &left);
    }
    iconv_close(converter);
    return larger(sizeof bytes - left, 1);
}

static status_t choose_encoding(struct decoder *decoder, const char *asked) {
    struct slice start = buffer_slice(&decoder->raw);
    const char *marked = find_signature(start, marks, COUNT_OF(marks));
    const char *name = marked ? marked : asked ? asked : "UTF-8";
    decoder->has_mark = marked != NULL;
    snprintf(decoder->encoding, sizeof decoder->encoding, "%s", name);
    if (strcasecmp(name, "UTF-8") == 0) {
        buffer_append(&decoder->text, start.data, start.size);
        return buffer_status(&decoder->text);
    }
    decoder->unit = larger(unit_size(name), 1);
    decoder->converts = open_converter("UTF-8", name, &decoder->converter);
    return decoder->converts ? convert(decoder) : fail_errno("cannot convert from %s", QUOTE_TEXT(name));
}

status_t decoder_init(struct decoder *decoder, const char *path, const char *encoding) {
    *decoder = (struct decoder){0};
    if (encoding && !unit_size(encoding))
        return fail(ST_BAD_ARGUMENT, "--encoding %s is unknown; `iconv -l` lists the names, such as cp1252",
                    QUOTE_TEXT(encoding));
    int fd =
        strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno("cannot open it");
    if (!(decoder->file = gzdopen(fd, "rb"))) {
        close(fd);
        return fail_memory();
    }
    TRY(read_more(decoder, &decoder->raw));
    struct slice start = buffer_slice(&decoder->raw);
    const char *container = find_signature(start, containers, COUNT_OF(containers));
    if (!container && start.size > TAR_MAGIC_AT)
        container = find_signature(slice_after(start, TAR_MAGIC_AT), archives, COUNT_OF(archives));
    return container ? fail(ST_BAD_VALUE, "it is %s", container) : choose_encoding(decoder, encoding);
}

status_t decoder_fill(struct decoder *decoder, struct slice *rest, size_t wanted) {
    if (rest->size >= wanted || decoder->at_end)
        return ST_OK;
    buffer_consume(&decoder->text, decoder->text.size - rest->size);
    *rest = NO_SLICE;
    /* Twice as much, so that the window moves once for many rows. */
    while (decoder->text.size < 2 * wanted && !decoder->at_end) {
        TRY(read_more(decoder, decoder->converts ? &decoder->raw : &decoder->text));
        if (decoder->converts)
            TRY(convert(decoder));
    }
    *rest = buffer_slice(&decoder->text);
    return ST_OK;
}

status_t decoder_check_text(const struct decoder *decoder) {
    size_t size = smaller(decoder->text.size, SNIFF_SIZE);
    size_t controls = 0;
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = decoder->text.data[i];
        controls += byte < '\t' || (byte > '\r' && byte < ' ');
    }
    if (controls > 2 && controls > size / 32)
        return fail(ST_BAD_VALUE, "it is binary, not %s text", decoder->encoding);
    return ST_OK;
}

void decoder_fini(struct decoder *decoder) {
    if (decoder->file)
        gzclose_r(decoder->file);
    if (decoder->converts)
        iconv_close(decoder->converter);
    buffer_fini(&decoder->raw);
    buffer_fini(&decoder->text);
}
