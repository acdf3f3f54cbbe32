#include "npy.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "description.h"
#include "output.h"
#include "text.h"

#define MAGIC "\x93NUMPY"

enum { MAGIC_SIZE = 6, MAX_HEADER_SIZE = 65536, HEADER_ALIGNMENT = 64 };

static const char *const type_codes[] = {
    [DTYPE_BOOL] = "b1",      [DTYPE_INT8] = "i1",        [DTYPE_INT16] = "i2",   [DTYPE_INT32] = "i4",
    [DTYPE_INT64] = "i8",     [DTYPE_UINT8] = "u1",       [DTYPE_UINT16] = "u2",  [DTYPE_UINT32] = "u4",
    [DTYPE_UINT64] = "u8",    [DTYPE_FLOAT16] = "f2",     [DTYPE_FLOAT32] = "f4", [DTYPE_FLOAT64] = "f8",
    [DTYPE_COMPLEX64] = "c8", [DTYPE_COMPLEX128] = "c16",
};

struct header {
    struct node node;
    bool big_endian;
    bool fortran_order;
};

static status_t bad_header(void) {
    return fail(ST_BAD_VALUE, "its header is damaged");
}

/* The text after `'key':` in the header's Python dict, or "". */
static const char *find_value(const char *header, const char *key) {
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static status_t parse_dtype(const char *text, struct header *header) {
    if (text[0] == '[')
        return fail(ST_BAD_VALUE, "it holds a structured array; store its fields as a dict from Python");
    if (text[0] == '\0' || !strchr("<>|=", text[0]))
        return bad_header();
    struct slice code = slice_of(text + 1, strcspn(text + 1, "'\""));
    if (slice_starts_with(code, slice_of_text("O")))
        return fail(ST_BAD_VALUE,
                    "it holds pickled objects, which are never loaded; save a numeric array instead");
    header->big_endian = text[0] == '>';
    for (size_t dtype = 0; dtype < COUNT_OF(type_codes); dtype++)
        if (type_codes[dtype] && slice_is(code, type_codes[dtype]))
            header->node.dtype = (uint8_t)dtype;
    return header->node.dtype ? ST_OK : fail(ST_BAD_VALUE, "its dtype %s is not supported", QUOTE(code));
}

static status_t parse_shape(const char *text, struct node *node) {
    if (*text++ != '(')
        return bad_header();
    while (*(text += strspn(text, " ,L")) != ')') {
        if (*text < '0' || *text > '9')
            return bad_header();
        if (node->ndim == MAX_DIMENSIONS)
            return fail(ST_BAD_VALUE, "it has more than %d dimensions", MAX_DIMENSIONS);
        char *end;
        node->shape[node->ndim++] = strtoull(text, &end, 10);
        text = end;
    }
    return ST_OK;
}

static status_t parse_header(const char *text, struct header *header) {
    TRY(parse_dtype(find_value(text, "descr"), header));
    const char *order = find_value(text, "fortran_order");
    header->fortran_order = strncmp(order, "True", 4) == 0;
    if (!header->fortran_order && strncmp(order, "False", 5) != 0)
        return bad_header();
    return parse_shape(find_value(text, "shape"), &header->node);
}

static status_t find_header(struct slice file, struct slice *header) {
    if (file.size == 0)
        return fail(ST_BAD_VALUE, "it is empty (0 bytes)");
    if (slice_starts_with(file, slice_of_text("PK\x03\x04")))
        return fail(ST_BAD_VALUE, "it is a zip archive (.npz or .pt), not a .npy file");
    if (memcmp(file.data, MAGIC, smaller(file.size, MAGIC_SIZE)) != 0)
        return fail(ST_BAD_VALUE,
                    file.data[0] == 0x80 ? "it is a pickle, which is never loaded" : "it is not a .npy file");
    uint8_t version = file.size > MAGIC_SIZE ? file.data[MAGIC_SIZE] : 1;
    if (version < 1 || version > 3)
        return fail(ST_BAD_VALUE, "its .npy version, %u, is unknown", version);
    size_t width = version == 1 ? 2 : 4;
    size_t start = MAGIC_SIZE + 2 + width;
    size_t size = file.size >= start ? load_le(file.data + start - width, width) : 0;
    if (size > MAX_HEADER_SIZE)
        return bad_header();
    if (file.size < start + size)
        return fail(ST_BAD_VALUE, "cut short: %zu bytes, which end inside the header", file.size);
    *header = slice_of(file.data + start, size);
    return ST_OK;
}

static void swap_bytes(uint8_t *data, size_t size, size_t width) {
    for (size_t at = 0; at < size; at += width) {
        uint8_t *element = data + at;
        for (size_t i = 0; i < width / 2; i++) {
            uint8_t byte = element[i];
            element[i] = element[width - 1 - i];
            element[width - 1 - i] = byte;
        }
    }
}

static void from_fortran_order(const struct node *node, const uint8_t *from, uint8_t *to) {
    size_t width = dtype_size(node->dtype);
    for (size_t index = 0; index < node->size / width; index++) {
        size_t rest = index;
        size_t source = 0;
        for (size_t axis = node->ndim; axis-- > 0; rest /= node->shape[axis])
            source = source * node->shape[axis] + rest % node->shape[axis];
        memcpy(to + index * width, from + source * width, width);
    }
}

/* `start` gets the place of the array's bytes. */
static status_t read_header(struct slice file, struct header *header, size_t *start) {
    struct slice text;
    TRY(find_header(file, &text));
    *start = (size_t)(text.data + text.size - file.data);
    char *copy = slice_duplicate(text);
    status_t status = copy ? parse_header(copy, header) : fail_memory();
    free(copy);
    return status;
}

status_t npy_parse(struct held_array *npy) {
    struct header header = {0};
    size_t start;
    TRY(read_header(buffer_slice(&npy->storage), &header, &start));
    if (!description_place_array(&header.node, &(uint64_t){0}))
        return bad_header();
    const struct node *node = &header.node;
    size_t end = start + node->size;
    if (npy->storage.size < end)
        return cut_short(npy->storage.size, end);
    if (npy->storage.size > end)
        return fail(ST_BAD_VALUE, "more bytes follow its array, as when several were saved to one file");
    if (header.big_endian)
        swap_bytes(npy->storage.data + start, node->size, dtype_size(dtype_part(node->dtype)));
    if (header.fortran_order) {
        if (!buffer_extend(&npy->storage, node->size))
            return fail_memory();
        from_fortran_order(node, npy->storage.data + start, npy->storage.data + end);
        start = end;
    }
    held_array_describe(npy, node->dtype, node->ndim, node->shape);
    npy->array.data = npy->storage.data + start;
    return ST_OK;
}

/* The header says how much to read, so an endless file is refused at once. */
status_t npy_read(struct held_array *held, const char *path) {
    SCOPED(close_if_open) FILE *file = NULL;
    struct buffer *bytes = &held->storage;
    struct header header = {0};
    size_t start;
    size_t size;
    TRY(stream_open(path, &file));
    bytes->size = 0;
    TRY(stream_append_rest(file, bytes, 2 * MAX_HEADER_SIZE));
    TRY(read_header(buffer_slice(bytes), &header, &start));
    TRY(array_measure(header.node.dtype, header.node.ndim, header.node.shape, &size));
    if (start + size >= bytes->size)
        TRY(stream_append_rest(file, bytes, start + size + 1 - bytes->size));
    return npy_parse(held);
}

status_t npy_rows_init(struct npy_rows *rows, const char *path) {
    *rows = (struct npy_rows){0};
    TRY(stream_open(path, &rows->file));
    SCOPED_BUFFER head = {0};
    struct header header = {0};
    size_t start;
    TRY(stream_append_rest(rows->file, &head, 2 * MAX_HEADER_SIZE));
    TRY(read_header(buffer_slice(&head), &header, &start));
    if (header.node.ndim == 0 || (header.fortran_order && header.node.ndim > 1))
        return fail(ST_BAD_VALUE, "its array does not lie row by row; save it with np.ascontiguousarray()");
    rows->dtype = header.node.dtype;
    rows->ndim = header.node.ndim;
    rows->big_endian = header.big_endian;
    memcpy(rows->shape, header.node.shape, rows->ndim * sizeof *rows->shape);
    return stream_seek(rows->file, start);
}

status_t npy_rows_next(struct npy_rows *rows, uint64_t count, struct held_array *held) {
    uint64_t shape[PC_MAX_DIMENSIONS];
    memcpy(shape, rows->shape, sizeof shape);
    shape[0] = count;
    TRY(held_array_read(held, rows->file, rows->dtype, rows->ndim, shape));
    if (rows->big_endian)
        swap_bytes(held->storage.data, held->storage.size, dtype_size(dtype_part(rows->dtype)));
    return ST_OK;
}

void npy_rows_fini(struct npy_rows *rows) {
    close_if_open(&rows->file);
}

status_t npy_append_header(struct buffer *out, const pc_array *array) {
    if (!type_codes[array->dtype])
        return fail(ST_BAD_VALUE, ".npy has no %s, though safetensors does", pc_dtype_name(array->dtype));
    buffer_append(out, MAGIC "\x01\0\0", MAGIC_SIZE + 4);
    buffer_printf(out, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                  dtype_size(array->dtype) == 1 ? '|' : '<', type_codes[array->dtype]);
    for (size_t i = 0; i < array->ndim; i++)
        buffer_printf(out, "%s%" PRIu64, i ? ", " : "", array->shape[i]);
    buffer_append_text(out, array->ndim == 1 ? ",), }" : "), }");
    buffer_printf(out, "%*s\n", (int)(round_up(out->size + 1, HEADER_ALIGNMENT) - out->size - 1), "");
    TRY(buffer_status(out));
    store_le(out->data + MAGIC_SIZE + 2, out->size - MAGIC_SIZE - 4, 2);
    return ST_OK;
}

static status_t write_whole(struct output *output, const char *path, const pc_array *array) {
    SCOPED_BUFFER header = {0};
    TRY(npy_append_header(&header, array));
    TRY(output_begin(output, path));
    TRY(output_write(output, buffer_slice(&header)));
    return output_write(output, array_bytes(array));
}

status_t npy_write(const char *path, const pc_array *array) {
    struct output output = {0};
    return output_end(&output, write_whole(&output, path, array));
}
