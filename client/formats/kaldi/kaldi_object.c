#include "kaldi_object.h"

#include <stdlib.h>

#include "description.h"
#include "element.h"
#include "lines.h"

/* ---- The text form ---- */

struct scanner {
    FILE *file;
    int next;
    char word[64];
};

/* Reads a word, a bracket or a line end into `word`, which is empty at the end of the file. */
static status_t scan(struct scanner *scanner) {
    while (scanner->next == ' ' || scanner->next == '\t')
        scanner->next = getc_unlocked(scanner->file);
    size_t size = 0;
    for (; scanner->next != EOF && !strchr(" \t\r\n[]", scanner->next);
         scanner->next = getc_unlocked(scanner->file)) {
        if (size == sizeof scanner->word - 1)
            return fail(ST_BAD_VALUE, "%s is no number", QUOTE(slice_of(scanner->word, size)));
        scanner->word[size++] = (char)scanner->next;
    }
    if (scanner->next == '\0')
        return fail(ST_BAD_VALUE, "a zero byte stands in its text");
    if (size == 0 && scanner->next != EOF) {
        scanner->word[size++] = (char)(scanner->next == '\r' ? '\n' : scanner->next);
        scanner->next = ' ';
    }
    scanner->word[size] = '\0';
    return ST_OK;
}

static status_t check_room(const struct held_array *held) {
    return held->storage.size > CEILING_VALUE_SIZE
               ? fail(ST_BAD_VALUE, "it is larger than the limit of %s", SIZE_TEXT(CEILING_VALUE_SIZE))
               : buffer_status(&held->storage);
}

static status_t append_real(struct held_array *held, const char *word) {
    char *end;
    float real = strtof(word, &end);
    if (*end)
        return fail(ST_BAD_VALUE, "%s is no number", QUOTE_TEXT(word));
    buffer_append(&held->storage, &real, sizeof real);
    return check_room(held);
}

static status_t read_bracketed(struct scanner *scanner, struct held_array *held) {
    uint64_t shape[2] = {0};
    bool is_matrix = false;
    for (size_t in_row = 0; scanner->word[0] != ']';) {
        TRY(scan(scanner));
        if (!scanner->word[0])
            return fail(ST_BAD_VALUE, "cut short: the file ends before its ]");
        is_matrix |= scanner->word[0] == '\n';
        if (scanner->word[0] != '\n' && scanner->word[0] != ']') {
            TRY(append_real(held, scanner->word));
            in_row++;
        } else if (in_row) {
            if (shape[0]++ && in_row != shape[1])
                return fail(ST_BAD_VALUE, "its row %ju has %zu numbers, and those before have %ju",
                            (uintmax_t)shape[0], in_row, (uintmax_t)shape[1]);
            shape[1] = in_row;
            in_row = 0;
        }
    }
    held_array_describe(held, DTYPE_FLOAT32, is_matrix ? 2 : 1, is_matrix ? shape : shape + 1);
    return ST_OK;
}

/* Integers to the end of the line, a vector as `[ 1 2 ]`, or a matrix with a line for each row in the
 * brackets. `first` has been read. */
static status_t read_text(FILE *file, int first, struct held_array *held) {
    struct scanner scanner = {.file = file, .next = first};
    held->storage.size = 0;
    TRY(scan(&scanner));
    if (scanner.word[0] == '[')
        return read_bracketed(&scanner, held);
    while (scanner.word[0] && scanner.word[0] != '\n') {
        TRY(append_integers(&held->storage, slice_of_text(scanner.word), sizeof(int32_t)));
        TRY(check_room(held));
        TRY(scan(&scanner));
    }
    return held_array_describe_row(held, DTYPE_INT32);
}

/* ---- Compressed matrices. Kaldi's mix of float and double is kept, so that the values equal its own to the
 * last bit. ---- */

struct header {
    float least, range;
    uint32_t rows, columns;
};

static void expand_evenly(const struct header *header, const uint8_t *codes, size_t width, float *values) {
    float step = (float)(header->range * (1.0 / (width == 2 ? 65535 : 255)));
    for (size_t i = 0; i < (size_t)header->rows * header->columns; i++)
        values[i] = header->least + (float)load_le(codes + i * width, width) * step;
}

static float between(float low, float high, int steps, int of) {
    return (float)(low + (double)((high - low) * (float)steps) * (1.0 / of));
}

/* Four percentiles for each column come first, and then the bytes, column by column. */
static void expand_by_percentiles(const struct header *header, const uint8_t *codes, float *values) {
    const uint8_t *code = codes + 8 * (size_t)header->columns;
    for (size_t column = 0; column < header->columns; column++) {
        float p[4];
        for (size_t i = 0; i < 4; i++)
            p[i] = header->least +
                   header->range * (1.0F / 65535) * (float)load_le(codes + 8 * column + 2 * i, 2);
        for (size_t row = 0; row < header->rows; row++, code++)
            values[row * header->columns + column] = *code <= 64    ? between(p[0], p[1], *code, 64)
                                                     : *code <= 192 ? between(p[1], p[2], *code - 64, 128)
                                                                    : between(p[2], p[3], *code - 192, 63);
    }
}

/* Behind its token. `method` is 1 for "CM", 2 for "CM2" and 3 for "CM3". */
static status_t read_compressed(FILE *file, int method, struct held_array *held) {
    struct header header;
    TRY(stream_read(file, &header, sizeof header));
    uint64_t shape[] = {header.rows, header.columns};
    size_t size;
    TRY(array_measure(DTYPE_FLOAT32, 2, shape, &size));
    size_t width = method == 2 ? 2 : 1;
    SCOPED_BUFFER codes = {0};
    TRY(stream_append(file, &codes, size / sizeof(float) * width + (method == 1 ? 8 * shape[1] : 0)));
    held->storage.size = 0;
    float *values = (float *)buffer_extend(&held->storage, size);
    if (!values)
        return fail_memory();
    if (size && method == 1)
        expand_by_percentiles(&header, codes.data, values);
    else if (size)
        expand_evenly(&header, codes.data, width, values);
    held_array_describe(held, DTYPE_FLOAT32, 2, shape);
    return ST_OK;
}

/* ---- The binary form ---- */

/* An int32 stands behind a byte that gives its size. */
enum { SIZED_INT32 = 5 };

static status_t read_length(FILE *file, uint64_t *length) {
    uint8_t bytes[SIZED_INT32];
    TRY(stream_read(file, bytes, sizeof bytes));
    *length = load_le(bytes + 1, 4);
    return bytes[0] == 4 && *length <= INT32_MAX ? ST_OK : fail(ST_BAD_VALUE, "its header is damaged");
}

static status_t read_integers(FILE *file, struct held_array *held) {
    uint64_t length;
    size_t size;
    TRY(read_length(file, &length));
    TRY(array_measure(DTYPE_INT32, 1, &length, &size));
    held->storage.size = 0;
    TRY(stream_append(file, &held->storage, length * SIZED_INT32));
    uint8_t *bytes = held->storage.data;
    for (size_t i = 0; i < length; i++) {
        if (bytes[i * SIZED_INT32] != 4)
            return fail(ST_BAD_VALUE, "it is no vector of int32, or is damaged");
        memmove(bytes + i * 4, bytes + i * SIZED_INT32 + 1, 4);
    }
    held->storage.size = size;
    return held_array_describe_row(held, DTYPE_INT32);
}

static status_t read_binary(FILE *file, struct held_array *held) {
    char token[5] = "";
    TRY(stream_read(file, token, 1));
    if (token[0] == 4)
        return ungetc(4, file) == 4 ? read_integers(file, held) : fail_errno("cannot read it");
    for (size_t size = 1; size < sizeof token - 1 && token[size - 1] != ' '; size++)
        TRY(stream_read(file, token + size, 1));
    static const char *const compressed[] = {"CM ", "CM2 ", "CM3 "};
    for (int i = 0; i < 3; i++)
        if (strcmp(token, compressed[i]) == 0)
            return read_compressed(file, i + 1, held);
    if ((token[0] != 'F' && token[0] != 'D') || (token[1] != 'M' && token[1] != 'V') || token[2] != ' ')
        return fail(ST_BAD_VALUE, "it starts with %s, which is no matrix or vector", QUOTE_TEXT(token));
    uint64_t shape[2];
    size_t ndim = token[1] == 'M' ? 2 : 1;
    for (size_t i = 0; i < ndim; i++)
        TRY(read_length(file, &shape[i]));
    return held_array_read(held, file, token[0] == 'F' ? DTYPE_FLOAT32 : DTYPE_FLOAT64, ndim, shape);
}

static status_t refuse_foreign(FILE *file, int first) {
    char start[4] = {(char)first};
    size_t size = 1 + fread(start + 1, 1, 2, file);
    if (strcmp(start, "PKL") == 0)
        return fail(ST_BAD_VALUE, "it is a pickle, which is never loaded");
    if (strcmp(start, "RIF") == 0 || strcmp(start, "fLa") == 0 || strcmp(start, "AUD") == 0)
        return fail(ST_BAD_VALUE, "it is audio, not features");
    return fail(ST_BAD_VALUE, "it starts with %s, which is no matrix or vector",
                QUOTE(slice_of(start, size)));
}

status_t kaldi_object_read(FILE *file, struct held_array *held) {
    int first = getc(file);
    if (first == EOF)
        return fail(ST_BAD_VALUE, "cut short: the file ends where its value should start");
    if (first != '\0')
        return strchr(" \t\r\n[+-0123456789", first) ? read_text(file, first, held)
                                                     : refuse_foreign(file, first);
    char mark;
    TRY(stream_read(file, &mark, 1));
    return mark == 'B' ? read_binary(file, held) : fail(ST_BAD_VALUE, "its header is damaged");
}

static void append_int32(struct buffer *out, uint64_t number) {
    buffer_append(out, "\4", 1);
    buffer_append(out, &number, 4);
}

static status_t append_integer_vector(struct buffer *out, const pc_array *array) {
    append_int32(out, array->shape[0]);
    for (size_t i = 0; i < array->shape[0]; i++) {
        int64_t number = (int64_t)element_integer(array->dtype, array->data, i);
        if (number != (int32_t)number || (number < 0 && !dtype_is_signed(array->dtype)))
            return fail(ST_BAD_VALUE, "it holds an integer that does not fit Kaldi's 32 bits");
        append_int32(out, (uint64_t)number);
    }
    return buffer_status(out);
}

status_t kaldi_object_append(struct buffer *out, const pc_array *array) {
    bool is_real = dtype_traits(array->dtype)->family == FAMILY_REAL;
    if (is_real ? array->ndim != 1 && array->ndim != 2 : array->ndim != 1 || dtype_is_complex(array->dtype))
        return fail(ST_BAD_VALUE, "Kaldi has no type for %s in %d dimensions", pc_dtype_name(array->dtype),
                    array->ndim);
    buffer_append(out, "\0B", 2);
    if (!is_real)
        return append_integer_vector(out, array);
    buffer_printf(out, "%c%c ", array->dtype == DTYPE_FLOAT64 ? 'D' : 'F', array->ndim == 2 ? 'M' : 'V');
    /* Kaldi takes an empty matrix only as 0 by 0. */
    for (size_t i = 0; i < array->ndim; i++)
        append_int32(out, pc_array_count(array) ? array->shape[i] : 0);
    bool is_half = dtype_size(array->dtype) < sizeof(float);
    if (!is_half)
        buffer_append(out, array->data, array_size(array));
    for (size_t i = 0; is_half && i < pc_array_count(array); i++)
        buffer_append(out, &(float){(float)element_real(array->dtype, array->data, i)}, sizeof(float));
    return buffer_status(out);
}
