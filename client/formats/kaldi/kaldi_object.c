#include "kaldi_object.h"

#include "element.h"
#include "text.h"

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
            return kaldi_compressed_read(file, i + 1, held);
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
        return strchr(" \t\r\n[+-0123456789", first) ? kaldi_text_read(file, first, held)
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
