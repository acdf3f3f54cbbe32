/* Elements become numbers that are as small as can be, and zstd gets each byte of those as a plane of its
 * own. */
#include <stdlib.h>

#include "grid.h"
#include "segment.h"

enum {
    LEAST_FOR_ZSTD = 256, /* below this its tables take what it saves, and more time than the read */
    SAMPLED = 1024,
};

struct writing {
    struct workspace *workspace;
    const struct stretch *stretch;
    struct segment_head head;
    size_t count, width;
};

/* Bytes that hardly shrink are faster to read as they are. */
static void append_plane(struct workspace *workspace, struct slice plane, struct buffer *out) {
    uint8_t *start = buffer_extend(out, sizeof(uint16_t) + plane.size);
    if (!start)
        return;
    size_t size = plane.size < LEAST_FOR_ZSTD
                      ? 0
                      : ZSTD_compressCCtx(workspace->compressor, start + sizeof(uint16_t),
                                          plane.size - plane.size / 16, plane.data, plane.size, 1);
    size = ZSTD_isError(size) ? 0 : size;
    store_le(start, size, sizeof(uint16_t));
    if (size)
        out->size -= plane.size - size;
    else
        slice_copy(start + sizeof(uint16_t), plane);
}

ALWAYS_INLINE void load_all(uint64_t *numbers, const uint8_t *bytes, size_t count, size_t size,
                            bool is_signed) {
    uint64_t sign = (uint64_t)is_signed << (8 * size - 1);
    for (size_t i = 0; i < count; i++)
        numbers[i] = (load_le(bytes + i * size, size) ^ sign) - sign;
}

static void load_numbers(const struct writing *writing) {
    uint64_t *numbers = writing->workspace->numbers;
    const uint8_t *bytes = writing->stretch->bytes.data;
    bool is_signed = dtype_is_signed(writing->head.dtype);
    if (writing->width == 1)
        load_all(numbers, bytes, writing->count, 1, is_signed);
    else if (writing->width == 2)
        load_all(numbers, bytes, writing->count, 2, is_signed);
    else if (writing->width == 4)
        load_all(numbers, bytes, writing->count, 4, is_signed);
    else
        load_all(numbers, bytes, writing->count, 8, is_signed);
}

/* An exception gets its neighbour's index, which costs least. `planes` marks them, and `lanes` holds them. */
ALWAYS_INLINE size_t index_all(const struct writing *writing, unsigned part) {
    struct workspace *workspace = writing->workspace;
    double step = writing->head.step;
    size_t exceptions = 0;
    int64_t previous = 0;
    for (size_t i = 0; i < writing->count; i++) {
        uint64_t bits = workspace->numbers[i];
        int64_t index;
        bool fits =
            grid_index(part, grid_real(part, bits), step, &index) && grid_bits(part, index, step) == bits;
        if (!fits)
            store_le(workspace->lanes + exceptions++ * writing->width, bits, writing->width);
        workspace->planes[i] = !fits;
        previous = fits ? index : previous;
        workspace->numbers[i] = (uint64_t)previous;
    }
    return exceptions;
}

/* False if they need more room than the elements. */
static bool narrow(struct writing *writing) {
    uint64_t *numbers = writing->workspace->numbers;
    int64_t least = INT64_MAX;
    int64_t most = INT64_MIN;
    for (size_t i = 0; i < writing->count; i++) {
        least = (int64_t)numbers[i] < least ? (int64_t)numbers[i] : least;
        most = (int64_t)numbers[i] > most ? (int64_t)numbers[i] : most;
    }
    writing->head.base = (uint64_t)least;
    for (size_t i = 0; i < writing->count; i++)
        numbers[i] -= (uint64_t)least;
    size_t size = writing->width;
    for (writing->width = 1; writing->width < 8 && ((uint64_t)most - (uint64_t)least) >> 8 * writing->width;)
        writing->width *= 2;
    return writing->width <= size;
}

/* Small differences of either sign become small numbers: 0, -1, 1, -2 become 0, 1, 2, 3. */
static uint64_t fold_sign(uint64_t difference, size_t width) {
    size_t unused = -(8 * width) % 64;
    uint64_t high = difference << unused;
    return (high << 1 ^ -(high >> 63)) >> unused;
}

/* The entropy of a sample's planes. */
static double estimate(const struct writing *writing, size_t along, size_t across) {
    const uint64_t *numbers = writing->workspace->numbers;
    uint16_t counts[sizeof(uint64_t)][256] = {0};
    size_t first = writing->head.across + 1;
    size_t taken = 0;
    for (size_t i = first; i < writing->count; i += (writing->count - first) / SAMPLED | 1, taken++) {
        uint64_t number = numbers[i] - (along ? numbers[i - along] : 0);
        number -= across ? numbers[i - across] - (along ? numbers[i - across - along] : 0) : 0;
        number = along || across ? fold_sign(number, writing->width) : number;
        for (size_t plane = 0; plane < writing->width; plane++)
            counts[plane][number >> 8 * plane & 0xff]++;
    }
    double bits = 0;
    for (size_t plane = 0; plane < writing->width; plane++)
        for (size_t byte = 0; byte < 256; byte++)
            bits += counts[plane][byte] ? counts[plane][byte] * log2((double)taken / counts[plane][byte]) : 0;
    return bits;
}

/* Time may be either axis, and neighbours along the other are often alike too. Each difference takes time to
 * undo, so it has to be worth a few percent. */
static void take_differences(struct writing *writing) {
    size_t row = writing->stretch->row <= writing->count / 2 ? writing->stretch->row : 0;
    size_t along = 0;
    size_t across = 0;
    writing->head.across = (uint16_t)row;
    double best = estimate(writing, 0, 0);
    for (size_t way = 1; way < (row ? 4 : 2); way++) {
        double bits = estimate(writing, way & 1, way & 2 ? row : 0) * (way == 3 ? 1.06 : 1.03);
        if (bits < best) {
            best = bits;
            along = way & 1;
            across = way & 2 ? row : 0;
        }
    }
    writing->head.across = (uint16_t)across;
    writing->head.flags |= along ? SEGMENT_ALONG : 0;
    uint64_t *numbers = writing->workspace->numbers;
    for (size_t i = writing->count - 1; across && i >= across; i--)
        numbers[i] -= numbers[i - across];
    for (size_t i = writing->count - 1; along && i > 0; i--)
        numbers[i] -= numbers[i - 1];
    for (size_t i = 0; (along || across) && i < writing->count; i++)
        numbers[i] = fold_sign(numbers[i], writing->width);
}

/* False if there is nothing to gain. */
static bool use_grid(struct writing *writing) {
    unsigned part = writing->head.dtype;
    size_t exceptions = part == DTYPE_FLOAT32 ? index_all(writing, DTYPE_FLOAT32) : index_all(writing, part);
    writing->head.flags |= SEGMENT_GRID;
    writing->head.exceptions = (uint16_t)exceptions;
    return exceptions < writing->count && narrow(writing);
}

/* Gives the number of exceptions. Appends nothing if a grid is of no use. */
static size_t append_segment(struct workspace *workspace, const struct stretch *stretch, double step,
                             struct buffer *out) {
    size_t size = dtype_size(stretch->dtype);
    size_t count = stretch->bytes.size / size;
    struct writing writing = {workspace,
                              stretch,
                              {.dtype = (uint8_t)stretch->dtype, .last = (uint16_t)(count - 1), .step = step},
                              count,
                              size};
    bool are_bits = step == 0 && dtype_is_floating(stretch->dtype);
    load_numbers(&writing);
    if (!are_bits && !(step == 0 ? narrow(&writing) : use_grid(&writing)))
        return count;
    if (!are_bits && count >= LEAST_FOR_ZSTD)
        take_differences(&writing);
    writing.head.flags |= (uint8_t)writing.width;
    buffer_append(out, &writing.head, segment_head_size(writing.head.flags));
    if (writing.head.exceptions) {
        append_plane(workspace, slice_of(workspace->planes, count), out);
        append_plane(workspace, slice_of(workspace->lanes, writing.head.exceptions * size), out);
    }
    const uint64_t *restrict numbers = workspace->numbers;
    uint8_t *restrict bytes = workspace->planes;
    for (size_t plane = 0; plane < writing.width; plane++) {
        for (size_t i = 0; i < count; i++)
            bytes[i] = (uint8_t)(numbers[i] >> 8 * plane);
        append_plane(workspace, slice_of(bytes, count), out);
    }
    return writing.head.exceptions;
}

status_t segment_write(struct workspace *workspace, const struct stretch *stretch, struct buffer *out) {
    if (!workspace->compressor)
        workspace->compressor = ZSTD_createCCtx();
    if (!workspace->numbers)
        workspace->numbers = malloc(RECORD_BLOCK_SIZE * sizeof *workspace->numbers);
    if (!workspace->compressor || !workspace->numbers)
        return fail_memory();
    size_t start = out->size;
    size_t exceptions = append_segment(workspace, stretch, stretch->step, out);
    if (exceptions * dtype_size(stretch->dtype) <= stretch->bytes.size / 8)
        return buffer_status(out);
    /* With so many, the floats' own bits may be smaller. */
    size_t on_grid = out->size - start;
    append_segment(workspace, stretch, 0, out);
    TRY(buffer_status(out));
    size_t as_bits = out->size - start - on_grid;
    bool keeps_grid = on_grid && on_grid < as_bits;
    if (!keeps_grid)
        memmove(out->data + start, out->data + start + on_grid, as_bits);
    out->size = start + (keeps_grid ? on_grid : as_bits);
    return ST_OK;
}
