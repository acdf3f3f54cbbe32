/* The steps of segment_write.c, backwards. Each loop is over one type, so that the compiler can vectorise it.
 */
#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "grid.h"
#include "segment.h"

struct reading {
    struct workspace *workspace;
    struct segment_head head;
    size_t count, width, size;
    const uint8_t *planes[sizeof(uint64_t)];
};

static status_t malformed(void) {
    return fail(ST_CORRUPT, "its compressed bytes are malformed");
}

/* `*plane` is where its `size` bytes lie: in `rest`, or else in `room`. */
static status_t take_plane(struct workspace *workspace, struct slice *rest, size_t size, uint8_t *room,
                           const uint8_t **plane) {
    if (rest->size < sizeof(uint16_t))
        return malformed();
    size_t compressed = load_le(rest->data, sizeof(uint16_t));
    struct slice stored = slice_of(rest->data + sizeof(uint16_t), compressed ? compressed : size);
    if (rest->size - sizeof(uint16_t) < stored.size)
        return malformed();
    *rest = slice_after(*rest, sizeof(uint16_t) + stored.size);
    *plane = compressed ? room : stored.data;
    if (!compressed)
        return ST_OK;
    if (!workspace->decompressor && !(workspace->decompressor = ZSTD_createDCtx()))
        return fail_memory();
    /* The library also reads its older formats, with code that nobody needs here. */
    bool is_whole =
        stored.size > sizeof(uint32_t) && load_le(stored.data, sizeof(uint32_t)) == ZSTD_MAGICNUMBER &&
        ZSTD_findFrameCompressedSize(stored.data, stored.size) == stored.size &&
        ZSTD_decompressDCtx(workspace->decompressor, room, size, stored.data, stored.size) == size;
    return is_whole ? ST_OK : malformed();
}

/* A record in a buffer may start at any byte. */
#define LANE_TYPE(bits) typedef uint##bits##_t __attribute__((aligned(1), may_alias)) lane##bits;
LANE_TYPE(8)
LANE_TYPE(16)
LANE_TYPE(32)
LANE_TYPE(64)

#define WRITE_EACH(bits, element) \
    for (size_t i = 0; i < count; i++) \
    ((lane##bits *)to)[i] = (lane##bits)(element)

#define NARROW_ON_GRID(bits, part) \
    WRITE_EACH(bits, grid_narrow_bits(part, (int32_t)((uint32_t)base + (uint32_t)numbers[i]), (float)step))

/* Running sums of 16 bits, the usual width of rounded floats, which no compiler vectorises. Gives how many it
 * has done. */
static inline size_t sum_in_vectors(void *numbers, size_t count, size_t bits) {
    size_t done = 0;
#ifdef __x86_64__
    __m128i before = _mm_setzero_si128();
    for (__m128i *at = numbers; bits == 16 && done + 8 <= count; done += 8, at++) {
        __m128i sums = _mm_loadu_si128(at);
        sums = _mm_add_epi16(sums, _mm_slli_si128(sums, 2));
        sums = _mm_add_epi16(sums, _mm_slli_si128(sums, 4));
        sums = _mm_add_epi16(sums, _mm_slli_si128(sums, 8));
        _mm_storeu_si128(at, _mm_add_epi16(sums, before));
        before = _mm_add_epi16(before, _mm_shuffle_epi32(_mm_shufflehi_epi16(sums, 0xff), 0xff));
    }
#else
    (void)numbers, (void)count, (void)bits;
#endif
    return done;
}

#define LANE_FUNCTIONS(bits) \
    static void add_##bits(lane##bits *restrict to, const lane##bits *restrict before, size_t count) { \
        WRITE_EACH(bits, to[i] + before[i]); \
    } \
\
    static void join_##bits(const struct reading *reading, lane##bits *restrict to) { \
        const struct reading own = *reading; \
        size_t count = own.count; \
        for (size_t i = 0; i < count; i++) { \
            uint##bits##_t number = 0; \
            for (size_t plane = 0; plane < sizeof number; plane++) \
                number |= (uint##bits##_t)((uint##bits##_t)own.planes[plane][i] << 8 * plane); \
            to[i] = number; \
        } \
        size_t across = own.head.across; \
        if (across || own.head.flags & SEGMENT_ALONG) \
            WRITE_EACH(bits, to[i] >> 1 ^ -(to[i] & 1)); \
        size_t summed = own.head.flags & SEGMENT_ALONG ? sum_in_vectors(to, count, bits) : count; \
        uint##bits##_t sum = summed ? to[summed - 1] : 0; \
        _Pragma("GCC unroll 8") for (size_t i = summed; i < count; i++) to[i] = sum += to[i]; \
        for (size_t row = across; across && row < count; row += across) \
            add_##bits(to + row, to + row - across, smaller(across, count - row)); \
    } \
\
    static void widen_##bits(const struct reading *reading, const lane##bits *restrict numbers, \
                             uint8_t *restrict to) { \
        size_t count = reading->count; \
        uint64_t base = reading->head.base; \
        double step = reading->head.step; \
        unsigned part = reading->head.flags & SEGMENT_GRID ? reading->head.dtype : 0; \
        if (part == DTYPE_FLOAT32) \
            NARROW_ON_GRID(32, DTYPE_FLOAT32); \
        else if (part == DTYPE_FLOAT16) \
            NARROW_ON_GRID(16, DTYPE_FLOAT16); \
        else if (part == DTYPE_BFLOAT16) \
            NARROW_ON_GRID(16, DTYPE_BFLOAT16); \
        else if (part == DTYPE_FLOAT64) \
            WRITE_EACH(64, grid_bits(DTYPE_FLOAT64, (int64_t)(base + numbers[i]), step)); \
        else if (reading->size == 8) \
            WRITE_EACH(64, base + numbers[i]); \
        else if (reading->size == 4) \
            WRITE_EACH(32, base + numbers[i]); \
        else if (reading->size == 2) \
            WRITE_EACH(16, base + numbers[i]); \
        else \
            WRITE_EACH(8, base + numbers[i]); \
    } \
\
    static void restore_##bits(const struct reading *reading, uint8_t *to) { \
        bool are_elements = \
            reading->width == reading->size && !reading->head.base && !(reading->head.flags & SEGMENT_GRID); \
        lane##bits *numbers = (lane##bits *)(are_elements ? to : reading->workspace->lanes); \
        join_##bits(reading, numbers); \
        if (!are_elements) \
            widen_##bits(reading, numbers, to); \
    }

LANE_FUNCTIONS(8)
LANE_FUNCTIONS(16)
LANE_FUNCTIONS(32)
LANE_FUNCTIONS(64)

static inline void restore(const struct reading *reading, uint8_t *to) {
    if (reading->width == 1)
        restore_8(reading, to);
    else if (reading->width == 2)
        restore_16(reading, to);
    else if (reading->width == 4)
        restore_32(reading, to);
    else if (reading->width == 8)
        restore_64(reading, to);
}

#ifdef __x86_64__
__attribute__((target("avx2"), flatten)) static void restore_with_avx2(const struct reading *reading,
                                                                       uint8_t *to) {
    restore(reading, to);
}
#define RESTORE(reading, to) (__builtin_cpu_supports("avx2") ? restore_with_avx2 : restore)(reading, to)
#else
#define RESTORE restore
#endif

static status_t take_head(struct reading *reading, struct slice *rest, size_t room) {
    struct segment_head *head = &reading->head;
    if (rest->size < segment_head_size(0) || rest->size < segment_head_size(rest->data[1]))
        return malformed();
    memcpy(head, rest->data, segment_head_size(rest->data[1]));
    *rest = slice_after(*rest, segment_head_size(head->flags));
    reading->count = head->last + 1U;
    reading->width = head->flags & SEGMENT_WIDTH;
    reading->size = dtype_size(head->dtype);
    bool has_width = __builtin_popcountl(reading->width) == 1 && reading->width <= reading->size;
    bool fits_grid = head->flags & SEGMENT_GRID
                         ? dtype_is_floating(head->dtype) && fabs(head->step) <= 0x1p100
                         : head->exceptions == 0;
    bool is_known = !dtype_is_complex(head->dtype) && head->flags < 2 * SEGMENT_GRID;
    return has_width && fits_grid && is_known && reading->count * reading->size <= room &&
                   head->exceptions <= reading->count
               ? ST_OK
               : malformed();
}

static status_t place_exceptions(const struct reading *reading, struct slice rest, uint8_t *to) {
    struct workspace *workspace = reading->workspace;
    const uint8_t *marks;
    const uint8_t *elements;
    TRY(take_plane(workspace, &rest, reading->count, workspace->planes, &marks));
    TRY(take_plane(workspace, &rest, reading->head.exceptions * reading->size, workspace->lanes, &elements));
    const uint8_t *mark = marks;
    for (size_t i = 0; i < reading->head.exceptions; i++, mark++) {
        if (!(mark = memchr(mark, 1, reading->count - (size_t)(mark - marks))))
            return malformed();
        memcpy(to + (size_t)(mark - marks) * reading->size, elements + i * reading->size, reading->size);
    }
    return ST_OK;
}

static status_t skip_plane(struct slice *rest, size_t size) {
    size_t compressed = rest->size < sizeof(uint16_t) ? 0 : load_le(rest->data, sizeof(uint16_t));
    size = sizeof(uint16_t) + (compressed ? compressed : size);
    if (size > rest->size)
        return malformed();
    *rest = slice_after(*rest, size);
    return ST_OK;
}

status_t segment_read(struct workspace *workspace, struct slice *rest, uint8_t *to, size_t room,
                      size_t *size) {
    struct reading reading = {.workspace = workspace};
    TRY(take_head(&reading, rest, room));
    *size = reading.count * reading.size;
    /* They come first, and are decoded last, when the workspace is free again. */
    struct slice exceptions = *rest;
    if (reading.head.exceptions) {
        TRY(skip_plane(rest, reading.count));
        TRY(skip_plane(rest, reading.head.exceptions * reading.size));
    }
    for (size_t plane = 0; plane < reading.width; plane++)
        TRY(take_plane(workspace, rest, reading.count, workspace->planes + plane * reading.count,
                       &reading.planes[plane]));
    RESTORE(&reading, to);
    return reading.head.exceptions ? place_exceptions(&reading, exceptions, to) : ST_OK;
}
