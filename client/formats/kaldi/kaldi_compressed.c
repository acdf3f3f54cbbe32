/* The arithmetic keeps Kaldi's mix of float and double, so that the values equal its own to the last bit. */
#include "description.h"
#include "kaldi_object.h"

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

status_t kaldi_compressed_read(FILE *file, int method, struct held_array *held) {
    struct header header;
    TRY(stream_read(file, &header, sizeof header));
    uint64_t shape[] = {header.rows, header.columns};
    size_t size;
    TRY(array_measure(DTYPE_FLOAT32, 2, shape, &size));
    size_t width = method == 2 ? 2 : 1;
    struct buffer codes = {0};
    status_t status =
        stream_append(file, &codes, size / sizeof(float) * width + (method == 1 ? 8 * shape[1] : 0));
    held->storage.size = 0;
    float *values = status == ST_OK ? (float *)buffer_extend(&held->storage, size) : NULL;
    if (values && size && method == 1)
        expand_by_percentiles(&header, codes.data, values);
    else if (values && size)
        expand_evenly(&header, codes.data, width, values);
    buffer_fini(&codes);
    held_array_describe(held, DTYPE_FLOAT32, 2, shape);
    return status == ST_OK ? buffer_status(&held->storage) : status;
}
