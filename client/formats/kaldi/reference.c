#include "reference.h"

#include <sys/stat.h>
#include <unistd.h>

#include "kaldi_object.h"
#include "lines.h"
#include "npy.h"
#include "text.h"

/* Takes the last `separator` and what follows off the text, and gives what follows. */
static bool take_tail(struct slice *text, int separator, struct slice *tail) {
    const uint8_t *at = text->size ? memrchr(text->data, separator, text->size) : NULL;
    if (at) {
        *tail = slice_after(*text, (size_t)(at - text->data) + 1);
        text->size = (size_t)(at - text->data);
    }
    return at != NULL;
}

/* `first:last` includes both. Kaldi lets rows run up to three past the end, as segments are rounded. */
static status_t parse_range(struct slice text, uint64_t length, uint64_t slack, uint64_t *first,
                            uint64_t *count) {
    *first = 0;
    *count = length;
    if (text.size == 0 || slice_is(text, ":"))
        return ST_OK;
    struct slice start = text;
    struct slice end;
    int64_t from;
    int64_t to;
    if (!take_tail(&start, ':', &end) || !word_is_integer(start, &from) || !word_is_integer(end, &to) ||
        from < 0 || from > to || (uint64_t)from >= length || (uint64_t)to >= length + slack)
        return fail(ST_BAD_VALUE, "the range %s does not fit a length of %ju", QUOTE(text),
                    (uintmax_t)length);
    *first = (uint64_t)from;
    *count = smaller((size_t)to + 1, length) - *first;
    return ST_OK;
}

static status_t cut_out(struct held_array *held, struct slice rows) {
    struct slice columns = NO_SLICE;
    size_t ndim = held->array.ndim;
    if (take_tail(&rows, ',', &columns) ? ndim != 2 : ndim != 1 && ndim != 2)
        return fail(ST_BAD_VALUE, "its range does not fit an array of %zu dimensions", ndim);
    uint64_t width = ndim == 2 ? held->shape[1] : 1;
    uint64_t first[2];
    uint64_t shape[2];
    TRY(parse_range(rows, held->shape[0], 3, &first[0], &shape[0]));
    TRY(parse_range(columns, width, 0, &first[1], &shape[1]));
    size_t size = pc_dtype_size(held->array.dtype);
    for (size_t row = 0; row < shape[0] && shape[1]; row++)
        memmove(held->storage.data + row * shape[1] * size,
                (const uint8_t *)held->array.data + ((first[0] + row) * width + first[1]) * size,
                shape[1] * size);
    held_array_describe(held, held->array.dtype, ndim, shape);
    return ST_OK;
}

static struct path locate(const struct resolver *resolver, struct slice name) {
    struct path given = path_format("%.*s", (int)smaller(name.size, PATH_MAX), (const char *)name.data);
    if (given.text[0] == '/')
        return given;
    if (resolver->sink->root)
        return path_format("%s/%s", resolver->sink->root, given.text);
    struct path parent = path_parent(resolver->list);
    struct path beside = path_format("%s/%s", parent.text, given.text);
    return access(given.text, F_OK) != 0 && access(beside.text, F_OK) == 0 ? beside : given;
}

static status_t read_at(struct resolver *resolver, const struct path *path, const int64_t *offset,
                        struct held_array *held) {
    if (!resolver->file || strcmp(path->text, resolver->open_path.text) != 0) {
        resolver_fini(resolver);
        struct stat found;
        if (stat(path->text, &found) != 0)
            return fail(ST_IO, "cannot open it: %m%s",
                        path->text[0] == '/' ? "" : "; --root says where relative paths start");
        if (!S_ISREG(found.st_mode))
            return fail(ST_BAD_VALUE, "it is no regular file");
        if (!offset && path_has_suffix(path->text, ".npy"))
            return npy_read(held, path->text);
        TRY(stream_open(strcmp(path->text, "-") == 0 ? "./-" : path->text, &resolver->file));
        resolver->open_path = *path;
    }
    TRY(stream_seek(resolver->file, offset ? (uint64_t)*offset : 0));
    return kaldi_object_read(resolver->file, held);
}

status_t reference_read(struct resolver *resolver, struct slice reference, struct held_array *held) {
    if (reference.size == 0 || memchr(reference.data, '\0', reference.size))
        return fail(ST_BAD_VALUE, "it names no file");
    struct slice range = NO_SLICE;
    if (reference.data[reference.size - 1] == ']' && take_tail(&reference, '[', &range))
        range.size--;
    if (reference.size && reference.data[reference.size - 1] == '|')
        return fail(ST_BAD_VALUE,
                    "it is a command, which is never run; write its output to an archive first");
    struct slice name = reference;
    struct slice digits;
    int64_t offset;
    bool has_offset = take_tail(&name, ':', &digits) && word_is_integer(digits, &offset) && offset >= 0;
    struct path path = locate(resolver, has_offset ? name : reference);
    TRY(blame_file(path.text, read_at(resolver, &path, has_offset ? &offset : NULL, held)));
    return range.size ? cut_out(held, range) : ST_OK;
}

void resolver_fini(struct resolver *resolver) {
    close_if_open(&resolver->file);
    resolver->file = NULL;
}
