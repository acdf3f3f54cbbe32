/* safetensors: the size of a JSON header, the header, and the arrays' bytes. Each tensor is one record. */
#include <stdlib.h>

#include "canonical.h"
#include "checksum.h"
#include "description.h"
#include "formats.h"
#include "held_array.h"
#include "json_walk.h"
#include "output.h"
#include "text.h"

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

struct reading {
    struct sink *sink;
    const char *path;
    FILE *file;
    struct buffer header;
    struct json_walk walk;
    struct buffer hashes; /* a uint64_t for each name */
    uint64_t repeated_hash;
    struct held_array held;
};

static status_t walk_header(struct reading *reading, json_visitor *visit) {
    reading->walk = (struct json_walk){.rest = buffer_slice(&reading->header),
                                       .flags = JSON_REJECT_DUPLICATES,
                                       .complaint = "it is no JSON object"};
    TRY(json_walk_members(&reading->walk, visit, reading));
    return json_walk_end(&reading->walk);
}

static status_t take_entry(struct reading *reading, json_t **entry) {
    static const char *const used[] = {"dtype", "shape", "data_offsets", NULL};
    return json_walk_take(&reading->walk, used, entry);
}

static status_t add_name_hash(void *context, struct slice name) {
    struct reading *reading = context;
    buffer_append(&reading->hashes, &(uint64_t){checksum_64(name, 0)}, sizeof(uint64_t));
    json_auto_t *entry = NULL;
    TRY(take_entry(reading, &entry));
    return buffer_status(&reading->hashes);
}

static status_t blame_repeated_name(void *context, struct slice name) {
    struct reading *reading = context;
    return checksum_64(name, 0) == reading->repeated_hash
               ? fail(ST_BAD_VALUE, "it has the duplicate key %s", QUOTE(name))
               : json_walk_skip(&reading->walk);
}

static int by_value(const void *a, const void *b) {
    return memcmp(a, b, sizeof(uint64_t));
}

/* A pass of its own, so that nothing is stored from a file whose header is damaged. */
static status_t check_header(struct reading *reading) {
    TRY(walk_header(reading, add_name_hash));
    uint64_t *hashes = (uint64_t *)reading->hashes.data;
    size_t count = reading->hashes.size / sizeof *hashes;
    if (count)
        qsort(hashes, count, sizeof *hashes, by_value);
    for (size_t i = 1; i < count; i++) {
        if (hashes[i] == hashes[i - 1]) {
            reading->repeated_hash = hashes[i];
            return walk_header(reading, blame_repeated_name);
        }
    }
    return ST_OK;
}

static status_t read_entry(void *context, struct slice key) {
    struct reading *reading = context;
    if (slice_is(key, METADATA))
        return json_walk_skip(&reading->walk);
    json_auto_t *entry = NULL;
    TRY(take_entry(reading, &entry));
    status_t read =
        entry ? read_tensor(reading->file, sizeof(uint64_t) + reading->header.size, entry, &reading->held)
              : ST_BAD_VALUE;
    return sink_take_or_skip(reading->sink, reading->path, key, read, &reading->held.array);
}

static status_t read_all(struct reading *reading) {
    uint64_t size;
    TRY(stream_read(reading->file, &size, sizeof size));
    if (size < 2 || size > MAX_HEADER_SIZE)
        return fail(ST_BAD_VALUE, "it is no safetensors file");
    TRY(stream_append(reading->file, &reading->header, size));
    status_t status = check_header(reading);
    buffer_fini(&reading->hashes);
    if (status == ST_BAD_VALUE)
        return fail(status, "its header is damaged: %s", failure_text());
    TRY(status);
    return walk_header(reading, read_entry);
}

status_t safetensors_read(struct sink *sink, const char *path) {
    struct reading reading = {.sink = sink, .path = path};
    TRY(stream_refuse_pipe(path));
    TRY(stream_open(path, &reading.file));
    status_t status = read_all(&reading);
    held_array_fini(&reading.held);
    buffer_fini(&reading.header);
    fclose(reading.file);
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
