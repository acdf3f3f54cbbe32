/* safetensors: the size of a JSON header, the header, and the arrays' bytes. Each tensor is one record. */
#include <jansson.h>

#include "canonical.h"
#include "description.h"
#include "held_array.h"
#include "output.h"
#include "readers.h"
#include "text.h"
#include "writers.h"

#define METADATA "__metadata__"

/* The format's own limit. */
enum { MAX_HEADER_SIZE = 100000000 };

static const char *const type_names[DTYPE_COMPLEX128 + 1] = {
    [DTYPE_BOOL] = "BOOL",   [DTYPE_INT8] = "I8",       [DTYPE_INT16] = "I16",     [DTYPE_INT32] = "I32",
    [DTYPE_INT64] = "I64",   [DTYPE_UINT8] = "U8",      [DTYPE_UINT16] = "U16",    [DTYPE_UINT32] = "U32",
    [DTYPE_UINT64] = "U64",  [DTYPE_FLOAT16] = "F16",   [DTYPE_BFLOAT16] = "BF16", [DTYPE_FLOAT32] = "F32",
    [DTYPE_FLOAT64] = "F64", [DTYPE_COMPLEX64] = "C64",
};

static status_t read_tensor(FILE *file, uint64_t data_start, json_t *entry, struct held_array *held) {
    const char *type;
    json_t *lengths;
    json_int_t begin;
    json_int_t end;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &lengths, "data_offsets", &begin,
                    &end) != 0 ||
        !json_is_array(lengths) || begin < 0 || end < begin)
        return fail(ST_BAD_VALUE, "its entry in the header is damaged");
    unsigned dtype = COUNT_OF(type_names) - 1;
    while (dtype && !(type_names[dtype] && strcmp(type_names[dtype], type) == 0))
        dtype--;
    if (!dtype)
        return fail(ST_BAD_VALUE, "its dtype %s is not supported", QUOTE_TEXT(type));
    uint64_t shape[MAX_DIMENSIONS];
    size_t ndim = json_array_size(lengths);
    for (size_t i = 0; i < smaller(ndim, MAX_DIMENSIONS); i++)
        shape[i] = json_is_integer(json_array_get(lengths, i))
                       ? (uint64_t)json_integer_value(json_array_get(lengths, i))
                       : UINT64_MAX;
    size_t size;
    TRY(array_measure(dtype, ndim, shape, &size));
    if (size != (uint64_t)(end - begin))
        return fail(ST_BAD_VALUE, "its shape needs %zu bytes, but the header gives it %jd", size,
                    (intmax_t)(end - begin));
    TRY(stream_seek(file, data_start + (uint64_t)begin));
    return held_array_read(held, file, dtype, ndim, shape);
}

static status_t read_header(FILE *file, uint64_t *size, json_t **header) {
    TRY(stream_read(file, size, sizeof *size));
    if (*size < 2 || *size > MAX_HEADER_SIZE)
        return fail(ST_BAD_VALUE, "it is no safetensors file");
    struct buffer text = {0};
    json_error_t error;
    status_t status = stream_append(file, &text, *size);
    if (status == ST_OK)
        *header = json_loadb((const char *)text.data, text.size, JSON_REJECT_DUPLICATES, &error);
    if (status == ST_OK && !json_is_object(*header))
        status =
            fail(ST_BAD_VALUE, "its header is damaged: %s", QUOTE_TEXT(*header ? "no object" : error.text));
    buffer_fini(&text);
    return status;
}

status_t safetensors_read(struct sink *sink, const char *path) {
    FILE *file;
    TRY(stream_refuse_pipe(path));
    TRY(stream_open(path, &file));
    uint64_t size = 0;
    json_t *header = NULL;
    struct held_array held = {0};
    status_t status = read_header(file, &size, &header);
    for (void *at = json_object_iter(header); at && status == ST_OK; at = json_object_iter_next(header, at)) {
        struct slice key = slice_of_text(json_object_iter_key(at));
        if (slice_is(key, METADATA))
            continue;
        status_t read = read_tensor(file, sizeof size + size, json_object_iter_value(at), &held);
        status = sink_settle(sink, path, key, read, &held.array);
    }
    held_array_fini(&held);
    json_decref(header);
    fclose(file);
    return status;
}

struct writing {
    struct buffer header;
    uint64_t offset;
    struct output output;
};

static status_t describe_tensor(void *context, struct slice key, const pc_array *array) {
    struct writing *writing = context;
    if (!type_names[array->dtype] || slice_is(key, METADATA))
        return fail(ST_BAD_VALUE, "safetensors cannot hold %s",
                    type_names[array->dtype] ? "this key" : pc_dtype_name(array->dtype));
    struct buffer *header = &writing->header;
    buffer_append_text(header, header->size > 1 ? "," : "");
    canonical_append_string(header, key);
    buffer_printf(header, ":{\"dtype\":\"%s\",\"shape\":[", type_names[array->dtype]);
    for (size_t i = 0; i < array->ndim; i++)
        buffer_printf(header, "%s%ju", i ? "," : "", (uintmax_t)array->shape[i]);
    buffer_printf(header, "],\"data_offsets\":[%ju,%ju]}", (uintmax_t)writing->offset,
                  (uintmax_t)(writing->offset + array_size(array)));
    writing->offset += array_size(array);
    if (header->size + 8 > MAX_HEADER_SIZE)
        return fail(ST_BAD_VALUE, "the header of a safetensors file has no room for more records");
    return buffer_status(header);
}

static status_t write_tensor(void *output, struct slice key, const pc_array *array) {
    (void)key;
    return output_write(output, array_bytes(array));
}

static status_t write_all(struct writing *writing, struct arrays *arrays, const char *path) {
    struct buffer *header = &writing->header;
    TRY(output_begin(&writing->output, path));
    buffer_append_text(header, "{");
    TRY(arrays->each(arrays, describe_tensor, writing));
    buffer_printf(header, "}%*s", (int)(round_up(header->size + 1, 8) - header->size - 1), "");
    TRY(buffer_status(header));
    TRY(output_write(&writing->output, slice_of(&header->size, sizeof(uint64_t))));
    TRY(output_write(&writing->output, buffer_slice(header)));
    return arrays->each(arrays, write_tensor, &writing->output);
}

status_t safetensors_write(struct arrays *arrays, const char *path) {
    struct writing writing = {0};
    status_t status = output_end(&writing.output, write_all(&writing, arrays, path));
    buffer_fini(&writing.header);
    return status;
}
