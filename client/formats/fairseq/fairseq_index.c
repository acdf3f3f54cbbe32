/* fairseq's indexed datasets: an .idx that says where each entry lies in the .bin. */
#include <sys/stat.h>

#include "description.h"
#include "fairseq_keys.h"
#include "formats.h"
#include "held_array.h"
#include "text.h"

enum { MAPPED_HEADER_SIZE = 26, LEGACY_HEADER_SIZE = 48 };

struct reading {
    FILE *index, *data;
    bool legacy;
    unsigned dtype;
    uint64_t count;
    struct fairseq_keys keys;
    struct held_array held;
};

static status_t read_number(const struct reading *reading, uint64_t at, size_t width, uint64_t *number) {
    *number = 0;
    return file_read_at(fileno(reading->index), number, width, at)
               ? ST_OK
               : fail(ST_BAD_VALUE, "its index is damaged or cut short");
}

static status_t read_header(struct reading *reading) {
    static const uint8_t dtypes[] = {0,           DTYPE_UINT8,   DTYPE_INT8,    DTYPE_INT16,  DTYPE_INT32,
                                     DTYPE_INT64, DTYPE_FLOAT64, DTYPE_FLOAT64, DTYPE_UINT16, DTYPE_UINT32,
                                     DTYPE_UINT64};
    uint8_t header[LEGACY_HEADER_SIZE];
    TRY(stream_read(reading->index, header, MAPPED_HEADER_SIZE));
    bool legacy = reading->legacy = memcmp(header, "TNTIDX\0", 8) == 0;
    if (!legacy && memcmp(header, "MMIDIDX\0", 9) != 0)
        return fail(ST_BAD_VALUE, "it is no index of fairseq");
    if (legacy)
        TRY(stream_read(reading->index, header + MAPPED_HEADER_SIZE,
                        LEGACY_HEADER_SIZE - MAPPED_HEADER_SIZE));
    uint64_t code = legacy ? load_le(header + 16, 8) : header[17];
    if (load_le(header + (legacy ? 8 : 9), 8) != 1 || code == 0 || code >= COUNT_OF(dtypes))
        return fail(ST_BAD_VALUE, "its version or its dtype is unknown");
    reading->dtype = dtypes[code];
    reading->count = load_le(header + (legacy ? 32 : 18), 8);
    uint64_t sizes = legacy ? load_le(header + 40, 8) : 0;
    if (reading->count >> 48 || sizes >> 48 ||
        (legacy && load_le(header + 24, 8) != dtype_size(reading->dtype)))
        return fail(ST_BAD_VALUE, "its header is damaged");
    struct stat file;
    if (fstat(fileno(reading->index), &file) != 0)
        return fail_errno("cannot read it");
    size_t wanted = legacy ? LEGACY_HEADER_SIZE + 16 * (reading->count + 1) + 8 * sizes
                           : MAPPED_HEADER_SIZE + 12 * reading->count;
    if ((size_t)file.st_size > wanted)
        return fail(ST_BAD_VALUE,
                    "it is longer than fairseq's index of %ju entries, and may be another tool's",
                    (uintmax_t)reading->count);
    return (size_t)file.st_size < wanted ? cut_short((size_t)file.st_size, wanted) : ST_OK;
}

/* Three tables follow the header: where each entry's shape starts, where its data starts, and the shapes. */
static status_t locate_legacy(const struct reading *reading, uint64_t entry, uint64_t *shape, size_t *ndim,
                              uint64_t *offset) {
    uint64_t table = 8 * (reading->count + 1);
    uint64_t first;
    uint64_t end;
    TRY(read_number(reading, LEGACY_HEADER_SIZE + 8 * entry, 8, &first));
    TRY(read_number(reading, LEGACY_HEADER_SIZE + 8 * entry + 8, 8, &end));
    TRY(read_number(reading, LEGACY_HEADER_SIZE + table + 8 * entry, 8, offset));
    if (end - first > MAX_DIMENSIONS || first >> 48 || *offset >> 56)
        return fail(ST_BAD_VALUE, "its index is damaged");
    *ndim = end - first;
    *offset *= dtype_size(reading->dtype);
    for (size_t i = 0; i < *ndim; i++)
        TRY(read_number(reading, LEGACY_HEADER_SIZE + 2 * table + 8 * (first + i), 8, &shape[i]));
    return ST_OK;
}

static status_t read_entry(struct reading *reading, uint64_t entry) {
    uint64_t shape[MAX_DIMENSIONS];
    size_t ndim = 1;
    uint64_t offset;
    if (reading->legacy) {
        TRY(locate_legacy(reading, entry, shape, &ndim, &offset));
    } else {
        TRY(read_number(reading, MAPPED_HEADER_SIZE + 4 * entry, 4, shape));
        TRY(read_number(reading, MAPPED_HEADER_SIZE + 4 * reading->count + 8 * entry, 8, &offset));
    }
    TRY(stream_seek(reading->data, offset));
    TRY(held_array_read(&reading->held, reading->data, reading->dtype, ndim, shape));
    /* The legacy format counts from 1, as Lua does. */
    size_t width = dtype_size(reading->dtype);
    uint8_t *bytes = reading->held.storage.data;
    for (size_t at = 0;
         reading->legacy && dtype_is_integer(reading->dtype) && at < reading->held.storage.size; at += width)
        store_le(bytes + at, load_le(bytes + at, width) - 1, width);
    return ST_OK;
}

static status_t read_entries(struct reading *reading, struct sink *sink, const char *path) {
    TRY(stream_refuse_pipe(path));
    int stem = (int)strlen(path) - (path_has_suffix(path, ".idx") || path_has_suffix(path, ".bin") ? 4 : 0);
    struct path data = path_format("%.*s.bin", stem, path);
    struct path index = path_format("%.*s.idx", stem, path);
    TRY(blame_file(index.text, stream_open(index.text, &reading->index)));
    TRY(read_header(reading));
    TRY(blame_file(data.text, stream_open(data.text, &reading->data)));
    TRY(fairseq_keys_init(&reading->keys, sink->tsv, reading->count));
    for (uint64_t entry = 0; entry < reading->count; entry++) {
        struct slice key;
        TRY(fairseq_keys_next(&reading->keys, &key));
        status_t read = read_entry(reading, entry);
        TRY(sink_take_or_skip(sink, data.text, key, read, &reading->held.array));
    }
    return ST_OK;
}

status_t fairseq_index_read(struct sink *sink, const char *path) {
    struct reading reading = {0};
    status_t status = read_entries(&reading, sink, path);
    close_if_open(&reading.index);
    close_if_open(&reading.data);
    fairseq_keys_fini(&reading.keys);
    held_array_fini(&reading.held);
    return status;
}
